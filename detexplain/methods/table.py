"""Lists the methods by name. Each is imported only when used, so `--help` need not load them."""

METHODS = {
    "hsic-parts": "detexplain.methods.parts.method:PARTS",
    "hsic-search": "detexplain.methods.search.method:SEARCH",
    "hsic-focus": "detexplain.methods.focus:FOCUS",
    "hsic": "detexplain.methods.hsic:HSIC",
    "drise": "detexplain.methods.drise:DRISE",
    "kernelshap": "detexplain.methods.kernelshap:KERNEL_SHAP",
    "sobol": "detexplain.methods.sobol:SOBOL",
    "box-prior": "detexplain.methods.controls:BOX_PRIOR",
    "random": "detexplain.methods.controls:RANDOM",
}

"""The `detexplain demo` command, which explains a bundled photo."""

import detexplain as dx
from detexplain.cli import flags
from detexplain.cli.output import say

_DETR_SIZE = 224


def demo(out: flags.Out = flags.DEFAULT_OUT) -> None:
    """Explain a sample photo with YOLOv4-tiny. No argument is needed."""
    from detexplain.adapters.download import DownloadError
    from detexplain.cli.results import check_writable, finish_report, show_results, write_results
    from detexplain.io.images import sample_photo

    check_writable(out)
    try:
        model = dx.load_model("yolov4-tiny")
    except DownloadError:
        say(
            f"YOLOv4-tiny can't be downloaded, so this demo uses detr-resnet-50 at {_DETR_SIZE} px."
        )
        model = dx.load_model("detr-resnet-50", size=_DETR_SIZE)
    photo = sample_photo()
    maps = dx.explain(model, photo, top=2, progress=True)
    show_results(write_results(maps, photo.name, out, "detexplain demo"))
    finish_report(out)
    say(f"Next, your own photo: detexplain explain photo.jpg --model {model.name}")

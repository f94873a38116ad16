import json
import re


def page_data(folder):
    """What a folder's report holds for its gallery."""
    html = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])

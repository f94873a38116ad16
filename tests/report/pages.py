import json
import re


def page_data(folder):
    """The photos and cards of a folder's report."""
    html = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])

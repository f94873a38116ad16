"""The main filters of a diagnosis's page."""

ERRORS = {"show": "errors"}
NOT_FOUND = {"show": "objects not found"}
REVIEW = {"show": "labels to review"}
TROUBLE = "trouble"  # the filter whose values are the kinds of findings on errors
FOUND_WITH = "found with"  # the filter whose values are settings that find a missed object

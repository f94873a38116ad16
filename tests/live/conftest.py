from tests.report.browsers import browser, visit  # noqa: F401

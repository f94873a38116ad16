"""The one way to print findings: for the terminal, Markdown, a notebook and the page."""

from detexplain.data.account import counted
from detexplain.io.archive import Json
from detexplain.report.sections import Cell, Section

MAX_FINDINGS = 5


def finding_line(finding: Json) -> Cell:
    text = f"{finding['severity'].upper()}: {finding['text']} {finding['action']}"
    return Cell(
        f"{text} Run: {command}" if (command := finding.get("command")) else text, finding["boxes"]
    )


def findings_section(summary: Json, opening: str, page_text: str | None = None) -> Section:
    """The gravest few, after an `opening` that says which model and data they are of."""
    findings = summary["findings"]
    lines: list[str] = [finding_line(finding) for finding in findings[:MAX_FINDINGS]]
    if more := len(findings[MAX_FINDINGS:]):
        lines.append(f'{counted(more, "lesser finding")}: see "More findings" in the report.')
    if not findings:
        lines.append("No finding. That covers only what was checked.")
    return Section(
        "Findings", opening, lines=lines, findings=findings[:MAX_FINDINGS], page_text=page_text
    )


def more_findings_section(summary: Json) -> Section:
    findings = summary["findings"][MAX_FINDINGS:]
    lines = list(map(finding_line, findings))
    return Section("More findings", "", lines=lines, findings=findings, in_terminal=False)


def checked_section(summary: Json) -> Section:
    lines = [f"{check['status'].capitalize()}: {check['text']}" for check in summary["checked"]]
    return Section("What was checked", "", lines=lines)

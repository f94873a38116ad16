"""Turns findings into the sections that the terminal, Markdown, notebooks and the page share."""

from collections.abc import Sequence

from detexplain.data.account import counted
from detexplain.findings.finding import Checked, Finding
from detexplain.report.sections import Cell, Section

MAX_FINDINGS = 5


def finding_line(finding: Finding) -> Cell:
    """Return a finding as one line of text, which links to its boxes on a page."""
    text = f"{finding.severity.upper()}: {finding.text} {finding.action}"
    return Cell(f"{text} Run: {finding.command}" if finding.command else text, finding.boxes)


def findings_section(
    findings: Sequence[Finding], opening: str, page_text: str | None = None
) -> Section:
    """Return the most severe findings, after an opening that names the model and the data."""
    lines: list[str] = [finding_line(finding) for finding in findings[:MAX_FINDINGS]]
    if more := len(findings[MAX_FINDINGS:]):
        lines.append(f'{counted(more, "lesser finding")}: see "More findings" in the report.')
    if not findings:
        lines.append("No finding. That covers only what was checked.")
    return Section(
        "Findings", opening, lines=lines, findings=findings[:MAX_FINDINGS], page_text=page_text
    )


def more_findings_section(findings: Sequence[Finding]) -> Section:
    """Return the findings that `findings_section` leaves out."""
    rest = findings[MAX_FINDINGS:]
    lines = list(map(finding_line, rest))
    return Section("More findings", "", lines=lines, findings=rest, in_terminal=False)


def checked_section(checked: Sequence[Checked]) -> Section:
    """Return the section that lists the checks which passed or were not tested."""
    lines = [f"{check.status.capitalize()}: {check.text}" for check in checked]
    return Section("What was checked", "", lines=lines)

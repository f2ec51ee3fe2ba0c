"""Results as the values of the Python API, and as JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from trtcheck import report
from trtcheck.findings import Finding, Rule
from trtcheck.render.page import fix_text, message_text
from trtcheck.results import CheckResult, LogResult

SCHEMA_VERSION = 1


def as_finding(finding: Finding) -> report.Finding:
    facts = dict(finding.facts)
    if finding.absent:
        facts["absent"] = True
    return report.Finding(
        rule=finding.rule.id,
        severity=finding.severity,
        message=message_text(finding),
        fix=fix_text(finding.fix) if finding.fix else None,
        facts=facts,
        confidence=finding.confidence,
        path=finding.path,
        line=finding.line,
        target=finding.target,
        undecided=finding.undecided,
        alternatives=tuple(rule.id for rule in finding.alternatives),
        member=finding.member,
    )


def as_report(result: CheckResult) -> report.Report:
    return report.Report(
        targets=result.targets,
        models=result.models,
        engines=result.engines,
        containers=result.containers,
        possible_containers=result.possible_containers,
        findings=tuple(map(as_finding, result.findings)),
        ignored=result.ignored,
        skipped=result.skipped,
        builds=result.builds,
    )


def as_explanation(result: LogResult) -> report.Explanation:
    return report.Explanation(
        outcome=result.outcome,
        findings=tuple(map(as_finding, result.findings)),
        harmless=result.harmless,
        ready_models=result.ready_models,
        unexplained=result.unexplained,
        failed_models=result.failed_models,
    )


def plain_data(value: Any) -> Any:
    """The API's named tuples become objects: their attributes are as public as the keys."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    return value


def as_json(document: Mapping[str, Any]) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **plain_data(document)}, indent=2) + "\n"


def finding_entry(finding: Finding) -> dict[str, Any]:
    public = as_finding(finding)
    return {
        "rule": public.rule,
        "severity": public.severity,
        "confidence": public.confidence,
        "path": public.path,
        "line": public.line,
        "target": public.target,
        "message": public.message,
        "fix": public.fix,
        "facts": public.facts,
        "member": public.member,
    }


def check_document(report: CheckResult) -> dict[str, Any]:
    return {
        "targets": report.targets,
        "models": report.models,
        "engines": report.engines,
        "containers": report.containers,
        "possible_containers": report.possible_containers,
        "findings": [finding_entry(finding) for finding in report.findings],
        "ignored": report.ignored,
        "skipped": report.skipped,
        "builds": report.builds,
    }


def explanation_document(explanation: LogResult) -> dict[str, Any]:
    findings = [
        {**finding_entry(finding), "alternatives": [rule.id for rule in finding.alternatives]}
        for finding in explanation.findings
    ]
    return {
        "outcome": explanation.outcome,
        "findings": findings,
        "harmless": explanation.harmless,
        "ready_models": explanation.ready_models,
        "unexplained": explanation.unexplained,
        "failed_models": explanation.failed_models,
        "setting": {"program": explanation.setting.program, "platform": explanation.setting.platform},
    }


def rules_document(rules: Iterable[Rule]) -> dict[str, Any]:
    entries = [{"id": rule.id, "summary": rule.summary, "why": rule.why, "remedy": rule.remedy} for rule in rules]
    return {"rules": entries}

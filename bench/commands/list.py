"""`schedleak list`."""


def main() -> None:
    """Show the fixes, the workloads with their parameters, the targets and the report formats."""
    from schedleak.reference_impl.fixes import ALL_FIXES, UNMODELLED
    from schedleak.reference_impl.kept import KEPT
    from schedleak.reference_impl.unfixed import UNFIXED
    from schedleak.reports.render import FORMATS
    from schedleak.workloads.builtin import BUILTINS
    from schedleak.workloads.params import Param
    from schedleak.workloads.recipe import CHURN
    from schedleak.workloads.traces import PARAMS as TRACE_PARAMS

    from ..targets.kinds import forms
    from ..terminal import say

    def entry(name: str, *lines: str) -> None:
        say(f"  {name}", "cyan")
        for line in lines:
            say(f"      {line}")

    def described(param: Param) -> str:
        choices = f" ({', '.join(param.choices)})" if param.choices else ""
        real = "" if param.real in (None, param.default) else f"; {param.real} on a binary"
        return f"{f'{param.name}={param.default}':<20} {param.help}{choices}{real}"

    say("Fixes", "bold")
    for fix in ALL_FIXES.values():
        since = f"; from {'.'.join(map(str, fix.releases[0]))}" if fix.releases else ""
        masks = f"; masked by {', '.join(fix.masked_by)}" if fix.masked_by else ""
        masks += "; only with --real" if fix.name in UNMODELLED else ""
        entry(fix.name, fix.summary, fix.upstream, f"shown by {fix.workload}{since}{masks}")
    say("\nFindings in upstream's code", "bold")
    for leak in UNFIXED:
        fixed = f"; fixed in {'.'.join(map(str, leak.fixed_in))}" if leak.fixed_in else ""
        entry(leak.name, leak.summary, f"shown by {leak.workload} on {leak.target}{fixed}")
    say("\nKept by upstream's code, and no leak", "bold")
    for kept in KEPT:
        entry(kept.name, kept.summary, *filter(None, [kept.upstream]))
    say("\nWorkloads", "bold")
    entry("(parameters of every one)", *map(described, CHURN))
    entry("(parameters with --trace or --nodes)", *map(described, TRACE_PARAMS))
    for name, builtin in BUILTINS.items():
        entry(
            name, builtin.summary, *(described(param) for param in builtin.all_params if param not in CHURN)
        )
    say("\nTargets", "bold")
    for form, meaning in forms().items():
        say(f"  {form:<24} {meaning}")
    say("\nReport formats", "bold")
    say(f"  {', '.join(FORMATS)}")

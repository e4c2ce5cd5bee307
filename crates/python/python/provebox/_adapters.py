"""What the adapters for agent frameworks share."""

from ._results import Outcome


def with_notes(text: str, outcome: Outcome[str]) -> str:
    """Adds to a command's `text` what the sandbox did, so that a model does not just try again."""
    notes = [outcome.reason] if outcome.reason and not outcome.success else []
    notes += map(str, outcome.denials[:8])
    if notes and text and not text.endswith("\n"):
        text += "\n"
    return text + "".join(f"[sandbox: {note}]\n" for note in notes)


def is_fault(outcome: Outcome[str]) -> bool:
    """Whether the sandbox itself failed or was stopped, as against the command."""
    is_about_the_program = outcome.exit_status in (126, 127)
    return outcome.status in ("error", "refused", "cancelled") and not is_about_the_program

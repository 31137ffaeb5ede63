"""The account of a projection as it is written: choices, things left out, and open questions."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kgml.base.errors import UsageError, listed
from kgml.base.progress import Note
from kgml.kg.terms import local_name, resolve

_MOST_CHOICES = 20


def flag(name: str, value: str) -> str:
    """A flag as it can be pasted into a shell."""
    return f"--{name} {shlex.quote(value)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelled(term: str, terms: Collection[str], labels: Mapping[str, str]) -> str:
    """The shortest name by which a flag can name this term and no other."""
    for name in (local_name(term), labels.get(term, "")):
        try:
            if name and resolve(name, terms, labels, "") == term:
                return name
        except UsageError:
            continue
    return term


def choices(name: str, terms: Sequence[str], labels: Mapping[str, str], prefix: str = "") -> dict[str, str]:
    """A flag for each of the first terms, with its label where that says more."""
    options = {}
    for term in terms[:_MOST_CHOICES]:
        short, label = spelled(term, terms, labels), labels.get(term, "")
        same = [c for c in label.casefold() if c.isalnum()] == [c for c in short.casefold() if c.isalnum()]
        options[flag(name, prefix + short)] = "" if same else label
    if len(terms) > _MOST_CHOICES:
        options[f"and {len(terms) - _MOST_CHOICES:,} more, which kgml inspect lists"] = ""
    return options


@dataclass
class Account:
    notes: list[Note] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    questions: list[tuple[str, Mapping[str, str]]] = field(default_factory=list)

    def note(self, topic: str, text: str, flag: str = "") -> None:
        self.notes.append(Note(topic, text, flag))

    def absorb(self, *others: "Account") -> None:
        for other in others:
            self.notes += other.notes
            self.questions += other.questions
            for table, rows in other.tables.items():
                self.record(table, rows)

    def record(self, table: str, rows: pd.DataFrame) -> None:
        """Add rows to one of the long lists."""
        if len(rows):
            self.tables[table] = pd.concat([self.tables.get(table), rows], ignore_index=True)

    def leave_out(self, features: Sequence[str], reason: str, flag: str = "") -> None:
        if features:
            self.record("left_out", pd.DataFrame({"feature": sorted(features), "reason": reason}))
            self.note("left out", f"{listed(sorted(features), 4)}: {reason}.", flag)

    def leave_out_areas(self, areas: Sequence[str], names: Sequence[str], reason: str) -> None:
        self.record("areas_left_out", pd.DataFrame({"area": areas, "name": names, "reason": reason}))

    def ask(self, problem: str, options: Mapping[str, str]) -> None:
        """Hold a question, with what each flag means. The caller goes on as if the first were given."""
        self.questions.append((problem, options))

    def settle(self) -> None:
        """Stop with every open question at once, so that one more try is enough."""
        if not self.questions:
            return
        lines = []
        for problem, options in self.questions:
            lines.append(f"{problem} Choose one:")
            lines += [
                f"    {option}    # {label}" if label else f"    {option}"
                for option, label in options.items()
            ]
        example = " ".join(next(iter(options)) for _, options in self.questions)
        raise UsageError("\n".join([*lines, f"For example, add: {example}"]))

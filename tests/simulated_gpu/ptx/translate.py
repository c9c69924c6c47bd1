"""Translates a PTX module to C++, one statement for each instruction. `kernel.h` describes the result."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ptx.instructions import Instruction, statement

SPECIAL_REGISTERS = {
    "%tid.x": "thread.index",
    "%ntid.x": "block.threads",
    "%ctaid.x": "block.index",
    "%nctaid.x": "block.count",
}
# NVRTC declares every constant as a global variable, and reads none of them. To read one would be an error.
IGNORED = r"\.(version|target|address_size|global|minnctapersm|pragma)\b.*|[{)]|"
VARIABLE = r"(?:\.align (?P<align>\d+) )?\.[a-z](?P<bits>\d+) (?P<name>\w+)(?:\[(?P<count>\d*)\])?[,;]?"


@dataclass
class Space:
    """The variables of a kernel's parameters or shared memory, laid end to end."""

    spans: dict[str, range] = field(default_factory=dict)
    size: int = 0

    def declare(self, variable: re.Match[str]) -> None:
        cell = int(variable["bits"]) // 8
        start = self.size + -self.size % int(variable["align"] or cell)
        # An array with no length is the shared memory that the launch gives.
        self.size = start + cell * (1 if variable["count"] is None else int(variable["count"] or 0))
        self.spans[variable["name"]] = range(start, self.size)


class Entry:
    """One kernel, which is read line by line."""

    def __init__(self, name: str, module_shared: list[re.Match[str]]) -> None:
        self.name, self.module_shared = name, module_shared
        self.parameters, self.shared = Space(), Space()
        self.most_threads = 1024
        self.register_types: dict[str, str] = {}
        self.body: list[str] = []
        self.stops: list[int] = []
        # For each register, the stretches between labels and stops that mention it.
        self.stretch = 0
        self.stretches: defaultdict[str, set[int]] = defaultdict(set)
        self.outlasting: set[str] = set()

    def read(self, number: int, line: str) -> None:
        if found := re.fullmatch(rf"\.(param|shared) {VARIABLE}", line):
            (self.parameters if found[1] == "param" else self.shared).declare(found)
        elif found := re.fullmatch(r"\.maxntid (\d+), 1, 1", line):
            self.most_threads = int(found[1])
        elif found := re.fullmatch(r"\.reg \.(\w+) %([a-z]+)<\d+>;", line):
            self.register_types[found[2]] = found[1].replace("f", "b")
        elif found := re.fullmatch(r"\$(\w+):", line):
            self.body.append(f"{found[1]}:;")
            self.stretch += 1
        elif found := re.fullmatch(r"(?:@(!?)(%\w+) )?([a-z][\w.]*) ?(.*);", line):
            self.add_instruction(number, *found.groups())
        else:
            raise ValueError(f"line {number}: cannot read {line!r}")

    def add_instruction(self, number: int, negation: str | None, guard: str | None, opcode: str, rest: str) -> None:
        texts = re.findall(r"\{.*?\}|[^, ]+", rest)
        written = set(re.findall(r"%(\w+)", texts[0])) if texts and not guard and "[" not in texts[0] else set()
        read = set(re.findall(r"%(\w+)", " ".join([guard or "", *texts[bool(written) :]])))
        # A register that is read before it is written may carry a value around a loop.
        self.outlasting |= read - self.stretches.keys()
        operands = [[self.operand(part) for part in re.findall(r"[^{}|, ]+", text)] for text in texts]
        instruction = Instruction(number, opcode, operands)
        condition = f"if ({negation}{self.operand(guard)}) " if guard else ""
        self.body.append(f"{condition}{{ {statement(instruction)} }}")
        for register in read | written:
            self.stretches[register].add(self.stretch)
        if instruction.stops:
            self.outlasting |= written
            self.stops.append(number)
            self.stretch += 1

    def operand(self, text: str) -> str:
        if text.startswith("["):
            return " + ".join(self.operand(term) for term in text.strip("[]").split("+"))
        if text in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[text]
        if text.startswith("$"):
            return text[1:]
        if text.startswith("%") and self.type_of(text[1:]):
            return f"reg_{text[1:]}"
        if re.fullmatch(r"0[fd][0-9A-F]+", text):
            return f"0x{text[2:]}ull"
        if re.fullmatch(r"-?(\d+|0x[0-9a-fA-F]+)U?", text):
            return f"{text.removesuffix('U')}ull"
        for variable in self.module_shared:
            if variable["name"] == text and text not in self.shared.spans:
                self.shared.declare(variable)
        if (span := (self.parameters.spans | self.shared.spans).get(text)) is None:
            raise ValueError(f"{self.name}: the operand {text} is unknown")
        return f"{span.start}ull"

    def type_of(self, register: str) -> str | None:
        return self.register_types.get(register.rstrip("0123456789")) if register[-1].isdigit() else None

    def definition(self) -> str:
        def each(form: str, registers: Iterable[str]) -> str:
            return " ".join(form.format(name=f"reg_{name}", type=self.type_of(name)) for name in sorted(registers))

        registers = {name for name in self.stretches if self.type_of(name)}
        kept = {name for name in registers if self.stops and (name in self.outlasting or len(self.stretches[name]) > 1)}
        spans = " ".join(f"{{{span.start}, {len(span)}}}," for span in self.parameters.spans.values())
        return "\n".join(
            [
                f"namespace kernel_{self.name} {{",
                f"const Parameter parameters[] = {{{spans} {{}}}};",
                f"struct alignas(8) Kept {{ {each('{type} {name};', kept)} }};",
                "static Stop advance(const Block& __restrict block, Thread& thread, void* __restrict registers) {",
                each("{type}& {name} = static_cast<Kept*>(registers)->{name};", kept),
                each("{type} {name} = 0;", registers - kept),
                f"switch (thread.line) {{ {' '.join(f'case {line}: goto after_{line};' for line in self.stops)} }}",
                *self.body,
                "return Stop::End;\n}",
                f'constexpr Kernel kernel = {{"{self.name}", advance, sizeof(Kept), {self.most_threads},',
                f"    {self.shared.size}, {len(self.parameters.spans)}, parameters}};\n}}",
            ]
        )


def translate(ptx: str) -> str:
    entries: list[Entry] = []
    module_shared: list[re.Match[str]] = []
    entry = None
    for number, text in enumerate(ptx.splitlines(), 1):
        line = " ".join(text.partition("//")[0].split())
        if re.fullmatch(IGNORED, line):
            continue
        if line == "}":
            entry = None
        elif entry:
            entry.read(number, line)
        elif found := re.fullmatch(r"\.visible \.entry (\w+)\(\)?", line):
            entries.append(entry := Entry(found[1], module_shared))
        elif found := re.fullmatch(rf"(?:\.extern )?\.shared {VARIABLE}", line):
            module_shared.append(found)
        else:
            raise ValueError(f"line {number}: cannot read {line!r}")
    table = " ".join(f"kernel_{entry.name}::kernel," for entry in entries)
    definitions = (entry.definition() for entry in entries)
    return "\n".join(['#include "ptx/instructions.h"', *definitions, f"Kernel kernels[] = {{{table} {{}}}};\n"])

"""The C++ statement for each PTX instruction. One that is not listed here is an error."""

import re
from dataclasses import dataclass

INTEGER, FLOAT = "[sub](?:8|16|32|64)", "f(?:32|64)"
ANY = f"{INTEGER}|{FLOAT}|pred"

# An operation, the types that it takes, and its value. Integers wrap, since the C++ is compiled with -fwrapv.
EXPRESSIONS = [
    (r"mov|cvta\.to\.global", ANY, "{0}"),
    (r"add(?:\.rn)?", ANY, "{0} + {1}"),
    (r"sub(?:\.rn)?", ANY, "{0} - {1}"),
    (r"mul(?:\.rn)?", FLOAT, "{0} * {1}"),
    (r"mul\.lo", INTEGER, "{0} * {1}"),
    (r"mad\.lo", INTEGER, "{0} * {1} + {2}"),
    (r"fma\.rn", FLOAT, "fma({0}, {1}, {2})"),
    (r"div\.rn", FLOAT, "{0} / {1}"),
    (r"div\.approx", "f32", "quick_quotient({0}, {1})"),
    (r"rcp\.rn", FLOAT, "1 / {0}"),
    (r"sqrt\.rn", FLOAT, "sqrt({0})"),
    (r"ex2\.approx", "f32", "exp2f({0})"),
    (r"lg2\.approx", "f32", "log2f({0})"),
    ("div", INTEGER, "quotient({0}, {1})"),
    ("rem", INTEGER, "modulo({0}, {1})"),
    ("clz", "b32", "{0} == 0 ? 32 : __builtin_clz({0})"),
    (r"mul\.hi", "u32", "u64({0}) * {1} >> 32"),
    ("abs", FLOAT, "fabs({0})"),
    ("neg", ANY, "-{0}"),
    ("min", ANY, "least({0}, {1})"),
    ("max", ANY, "greatest({0}, {1})"),
    ("and", ANY, "{0} & {1}"),
    ("or", ANY, "{0} | {1}"),
    ("xor", ANY, "{0} ^ {1}"),
    ("not", "pred", "!{0}"),
    ("not", INTEGER, "~{0}"),
    ("shl", INTEGER, "shift_left({0}, {raw[1]})"),
    ("shr", INTEGER, "shift_right({0}, {raw[1]})"),
    ("bfi", INTEGER, "insert_bits({0}, {1}, {raw[2]}, {raw[3]})"),
    ("prmt", "b32", "permute_bytes({0}, {1}, {2})"),
    ("selp", ANY, "{raw[2]} ? {0} : {1}"),
]
# Those that end in u are true when an operand is NaN, and the others false.
COMPARISONS = {
    "eq": "{0} == {1}",
    "ne": "{0} < {1} || {0} > {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "equ": "!({0} < {1} || {0} > {1})",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "num": "{0} == {0} && {1} == {1}",
    "nan": "{0} != {0} || {1} != {1}",
}
ATOMICS = {"add": "old + {0}", "max": "greatest(old, {0})", "min": "least(old, {0})", "or": "old | {0}"}
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@dataclass
class Instruction:
    line: int
    opcode: str
    # Each operand as C++ expressions for its bits. A vector has several, and an address is one sum.
    operands: list[list[str]]

    @property
    def stops(self) -> bool:
        """Whether the thread waits for others here."""
        return self.opcode.startswith(("bar.", "shfl."))


def value(kind: str, bits: str) -> str:
    return f"from_bits<{kind}>({bits})"


def assign(register: str, kind: str, expression: str) -> str:
    return f"{register} = to_bits<{kind}>({expression});"


def arithmetic(instruction: Instruction) -> str | None:
    operation, _, kind = instruction.opcode.rpartition(".")
    match instruction.opcode, instruction.operands:
        case "mov.b64", [[low, high], [whole]]:
            return f"{low} = u32({whole}); {high} = {whole} >> 32;"
        case "mov.b64", [[whole], [low, high]]:
            return f"{whole} = u64({high}) << 32 | u32({low});"
    if not re.fullmatch(ANY, kind) or any(len(operand) != 1 for operand in instruction.operands):
        return None
    target, *raw = (bits for (bits,) in instruction.operands)
    values = [value(kind, bits) for bits in raw]
    if operation.startswith("setp.") and (comparison := COMPARISONS.get(operation.removeprefix("setp."))):
        return f"{target} = {comparison.format(*values)};"
    if operation == "mul.wide":
        wide = f"{kind[0]}{2 * int(kind[1:])}"
        return assign(target, wide, f"{wide}({values[0]}) * {values[1]}")
    for operations, kinds, expression in EXPRESSIONS:
        if re.fullmatch(operations, operation) and re.fullmatch(kinds, kind):
            return assign(target, kind, expression.format(*values, raw=raw))
    return None


def conversion(instruction: Instruction) -> str | None:
    if not (found := re.fullmatch(rf"cvt(?:\.(rn|r[nzmp]i))?\.({ANY})\.({ANY})", instruction.opcode)):
        return None
    (rounding, to, source), ((target,), (bits,)) = found.groups(), instruction.operands
    if rounding not in ROUNDINGS:
        return assign(target, to, value(source, bits))
    whole = f"{ROUNDINGS[rounding]}({value(source, bits)})"
    return assign(target, to, whole if to.startswith("f") else f"saturate<{to}>({whole})")


def access(instruction: Instruction) -> str | None:
    form = rf"(ld|st|atom)(?:\.(global|shared|param))?(?:\.nc)?(?:\.v[24])?(?:\.({'|'.join(ATOMICS)}))?\.({ANY})"
    if not (found := re.fullmatch(form, instruction.opcode)):
        return None
    verb, space, update, kind = found.groups()
    registers, (address,) = instruction.operands[::-1] if verb == "st" else instruction.operands[:2]
    if verb == "ld":
        body = " ".join(assign(register, kind, f"cells[{at}]") for at, register in enumerate(registers))
    elif verb == "st":
        body = " ".join(f"cells[{at}] = {value(kind, register)};" for at, register in enumerate(registers))
    else:
        # Threads take turns, so every update is atomic.
        updated = ATOMICS[update].format(value(kind, instruction.operands[2][0]))
        body = f"{kind} old = *cells; *cells = {updated}; {assign(registers[0], kind, 'old')}"
    # No instruction that is known here makes a generic address out of any but a global one.
    region = f"block.in_{space or 'global'}({address})"
    return f"auto cells = reach<{kind}>({region}, {address}, {len(registers)}, {instruction.line}); {body}"


def control(instruction: Instruction) -> str | None:
    def wait(stop: str) -> str:
        return f"thread.line = {instruction.line}; return Stop::{stop}; after_{instruction.line}:;"

    match instruction.opcode.split("."), instruction.operands:
        case ["ret"], []:
            return "return Stop::End;"
        case ["bra"] | ["bra", "uni"], [[label]]:
            return f"goto {label};"
        case ["bar", "sync"], [["0ull"]]:
            return wait("Barrier")
        case ["shfl", "sync", mode, "b32"], [[target, *flag], *sources]:
            offer = f"offer(thread, Shuffle::{mode}, {', '.join(bits for (bits,) in sources)})"
            return f"{' = '.join([*flag, offer])}; {wait('Shuffle')} {target} = thread.received;"
    return None


def statement(instruction: Instruction) -> str:
    for family in (control, access, conversion, arithmetic):
        if translated := family(instruction):
            return translated
    raise ValueError(f"line {instruction.line}: the instruction {instruction.opcode} is unknown")

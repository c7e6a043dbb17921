// A stack machine that follows Collatz sequences, with its state in one local struct.

const PUSH: usize = 0;
const COPY: usize = 1;
const ADD: usize = 2;
const MULTIPLY: usize = 3;
const SHIFT: usize = 4;
const AND: usize = 5;
const JUMP_IF_EQUAL: usize = 6;
const JUMP: usize = 7;
const HALT: usize = 8;

#[derive(Clone, Copy)]
struct Instruction {
    opcode: usize,
    operand: usize,
    target: usize,
}

struct Code {
    instructions: [Instruction; 12],
}

struct Machine {
    next: usize,
    top: usize,
    executed: usize,
    stack: [usize; 8],
}

fn execute(code: Ref<Code>, input: usize) -> usize {
    let mut machine = Machine { next: 0, top: 0, executed: 0, stack: [input; 8] };
    while code.instructions[machine.next].opcode != HALT {
        let instruction = code.instructions[machine.next];
        let opcode = instruction.opcode;
        let value = machine.stack[machine.top];
        machine.next += 1;
        machine.executed += 1;
        if opcode == PUSH || opcode == COPY {
            machine.top += 1;
            machine.stack[machine.top] = if opcode == PUSH { instruction.operand } else { value };
        } else if opcode == ADD {
            machine.top -= 1;
            machine.stack[machine.top] += value;
        } else if opcode == MULTIPLY {
            machine.stack[machine.top] = value * instruction.operand;
        } else if opcode == SHIFT {
            machine.stack[machine.top] = value >> instruction.operand;
        } else if opcode == AND {
            machine.stack[machine.top] = value & instruction.operand;
        } else if opcode == JUMP_IF_EQUAL {
            machine.top -= 1;
            if value == instruction.operand {
                machine.next = instruction.target;
            }
        } else {
            machine.next = instruction.target;
        }
    }
    machine.executed
}

fn op(opcode: usize, operand: usize, target: usize) -> Instruction {
    Instruction { opcode, operand, target }
}

fn run(rounds: usize) -> usize {
    let instructions = [
        op(COPY, 0, 0),
        op(JUMP_IF_EQUAL, 1, 11),
        op(COPY, 0, 0),
        op(AND, 1, 0),
        op(JUMP_IF_EQUAL, 0, 9),
        op(MULTIPLY, 3, 0),
        op(PUSH, 1, 0),
        op(ADD, 0, 0),
        op(JUMP, 0, 0),
        op(SHIFT, 1, 0),
        op(JUMP, 0, 0),
        op(HALT, 0, 0),
    ];
    let code = new(Code { instructions });
    let mut total = 0;
    for input in 0..rounds * 1500 {
        total += execute(code, 1 + input % 1500);
    }
    total
}

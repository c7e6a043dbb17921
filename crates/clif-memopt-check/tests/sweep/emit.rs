//! Builds functions in which every value passes through memory, so that Cranelift alone sees each
//! instruction in isolation.

use crate::shape::{Operation, Shape};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::{
    AbiParam, Block, Endianness, Function, InstBuilder, MemFlagsData, Opcode, StackSlotData,
    StackSlotKind, TrapCode, Type, Value, types::*,
};
use cranelift_codegen::isa::CallConv;

/// Where the values are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Home {
    /// In slots, which are promoted.
    Slots,
    /// Behind a parameter, whose loads are forwarded.
    Heap,
}

/// How a cell gets the bytes that are then loaded from it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Filling {
    Nothing,
    Parameters(Type),
    Constants(i64, Type),
    /// A parameter on one path, and a constant on the other.
    Either(Type),
}

const CELL: u32 = 16;

pub(crate) struct Emitter {
    func: Function,
    home: Home,
    block: Block,
    heap: Value,
    cells: i64,
    /// The cell of each shape so far.
    known: Vec<(Shape, Value)>,
}

impl Emitter {
    pub(crate) fn new(home: Home) -> Self {
        let mut func = Function::new();
        func.signature.call_conv = CallConv::SystemV;
        func.signature.params.push(AbiParam::new(I64));
        let block = func.dfg.make_block();
        func.layout.append_block(block);
        let heap = func.dfg.append_block_param(block, I64);
        Self { func, home, block, heap, cells: 0, known: Vec::new() }
    }

    pub(crate) fn computing(mut self, shape: &Shape) -> Function {
        if let Some(value) = self.value(shape) {
            self.publish(value);
        }
        self.finish()
    }

    /// A function that fills a cell, and loads a value from it.
    pub(crate) fn reinterpreting(mut self, filling: Filling, loaded: Type, at: u32) -> Function {
        let cell = self.cell();
        let mut fill = |ty: Type, make: &dyn Fn(&mut Self) -> Value| {
            for offset in (0..at + loaded.bytes()).step_by(ty.bytes() as usize) {
                let value = make(&mut self);
                self.store(value, cell, offset);
            }
        };
        match filling {
            Filling::Nothing => {}
            Filling::Parameters(ty) => fill(ty, &|it| it.parameter(ty)),
            Filling::Constants(value, ty) => fill(ty, &|it| it.constant(value, ty)),
            Filling::Either(ty) => {
                fill(ty, &|it| it.parameter(ty));
                self.when(self.heap, |it| {
                    let value = it.constant(0, ty);
                    it.store(value, cell, 0);
                });
            }
        }
        let value = self.load(loaded, cell, at);
        self.publish(value);
        self.finish()
    }

    fn finish(mut self) -> Function {
        self.cursor().ins().return_(&[]);
        self.func
    }

    fn cursor(&mut self) -> FuncCursor<'_> {
        FuncCursor::new(&mut self.func).at_bottom(self.block)
    }

    fn parameter(&mut self, ty: Type) -> Value {
        self.func.signature.params.push(AbiParam::new(ty));
        let entry = self.func.layout.entry_block().unwrap();
        self.func.dfg.append_block_param(entry, ty)
    }

    fn heap_cell(&mut self) -> Value {
        self.cells += 1;
        let (heap, offset) = (self.heap, self.cells * i64::from(CELL));
        let offset = self.cursor().ins().iconst(I64, offset);
        self.cursor().ins().iadd(heap, offset)
    }

    fn cell(&mut self) -> Value {
        let Home::Slots = self.home else { return self.heap_cell() };
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, CELL, 4);
        let slot = self.func.create_sized_stack_slot(slot);
        self.cursor().ins().stack_addr(I64, slot, 0)
    }

    fn store(&mut self, value: Value, cell: Value, offset: u32) {
        self.cursor().ins().store(MemFlagsData::new().with_notrap(), value, cell, offset as i32);
    }

    /// Cranelift forwards only from the last store, so another one comes first.
    fn load(&mut self, ty: Type, cell: Value, offset: u32) -> Value {
        let other = self.cell();
        self.store(self.heap, other, 0);
        self.cursor().ins().load(ty, MemFlagsData::new().with_notrap(), cell, offset as i32)
    }

    fn publish(&mut self, value: Value) {
        let cell = self.heap_cell();
        self.store(value, cell, 0);
    }

    fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let [then, join] = [(); 2].map(|()| self.func.dfg.make_block());
        self.cursor().ins().brif(condition, then, &[], join, &[]);
        self.func.layout.append_block(then);
        self.block = then;
        body(self);
        self.cursor().ins().jump(join, &[]);
        self.func.layout.append_block(join);
        self.block = join;
    }

    fn value(&mut self, shape: &Shape) -> Option<Value> {
        let stored = self.known.iter().find(|it| it.0 == *shape).map(|it| it.1);
        let value = match (stored, shape) {
            (Some(value), _) => value,
            (_, Shape::Variable(_, ty)) => self.parameter(*ty),
            (_, Shape::Constant(value, ty)) => self.constant(*value, *ty),
            (_, Shape::Instruction(operation, operands)) => {
                let args: Option<Vec<_>> = operands.iter().map(|it| self.value(it)).collect();
                self.instruction(*operation, &args?)?
            }
        };
        self.known.push((shape.clone(), value));
        let cell = self.cell();
        self.store(value, cell, 0);
        Some(self.load(self.func.dfg.value_type(value), cell, 0))
    }

    fn constant(&mut self, value: i64, ty: Type) -> Value {
        let mut cursor = self.cursor();
        let bits = value & (u64::MAX >> (64 - ty.lane_bits().min(64))) as i64;
        match ty {
            F16 => cursor.ins().f16const(Ieee16::with_bits(bits as u16)),
            F32 => cursor.ins().f32const(Ieee32::with_float(value as f32)),
            F64 => cursor.ins().f64const(Ieee64::with_float(value as f64)),
            F128 => {
                let constant = cursor.func.dfg.constants.insert(vec![value as u8; 16].into());
                cursor.ins().f128const(constant)
            }
            I128 => {
                let low = cursor.ins().iconst(I64, value);
                if value < 0 {
                    cursor.ins().sextend(ty, low)
                } else {
                    cursor.ins().uextend(ty, low)
                }
            }
            _ if ty.is_vector() => {
                let lane = self.value(&Shape::Constant(value, ty.lane_type())).unwrap();
                self.cursor().ins().splat(ty, lane)
            }
            _ => cursor.ins().iconst(ty, bits),
        }
    }

    fn instruction(&mut self, operation: Operation, args: &[Value]) -> Option<Value> {
        let Operation { opcode, control: ty, immediate } = operation;
        if opcode == Opcode::Brif {
            self.when(args[0], |it| it.publish(it.heap));
            return None;
        }
        let (index, code) = (usize::from(immediate), TrapCode::unwrap_user(1));
        let lanes: Vec<_> = (0..16).map(|lane| lane * immediate % 32).collect();
        let mask = self.func.dfg.immediates.push(lanes.into());
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        let mut cursor = self.cursor();
        if opcode == Opcode::Bitcast {
            return Some(cursor.ins().bitcast(ty, flags, args[0]));
        }
        let ins = cursor.ins();
        let (inst, _) = match (opcode.format(), args) {
            (Format::Unary, &[a]) => ins.Unary(opcode, ty, a),
            (Format::Binary, &[a, b]) => ins.Binary(opcode, ty, a, b),
            (Format::Ternary, &[a, b, c]) => ins.Ternary(opcode, ty, a, b, c),
            (Format::BinaryImm8, &[a]) => ins.BinaryImm8(opcode, ty, immediate, a),
            (Format::TernaryImm8, &[a, b]) => ins.TernaryImm8(opcode, ty, immediate, a, b),
            (Format::Shuffle, &[a, b]) => ins.Shuffle(opcode, ty, mask, a, b),
            (Format::IntCompare, &[a, b]) => ins.IntCompare(opcode, ty, IntCC::all()[index], a, b),
            (Format::FloatCompare, &[a, b]) => {
                ins.FloatCompare(opcode, ty, FloatCC::all()[index], a, b)
            }
            (Format::IntAddTrap, &[a, b]) => ins.IntAddTrap(opcode, ty, code, a, b),
            (Format::CondTrap, &[a]) => ins.CondTrap(opcode, ty, code, a),
            _ => unreachable!("`{opcode}` is no computation"),
        };
        let results = self.func.dfg.inst_results(inst).to_vec();
        results.iter().skip(1).for_each(|&other| self.publish(other));
        results.first().copied()
    }
}

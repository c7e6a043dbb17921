//! Serializers that write records byte by byte, and parsers that read them back.

use super::{random_bytes, write_main};
use crate::emit::{Body, DATA, Expr, Field, Module, Place, Record, call, var};
use fastrand::Rng;

/// A stream is a record with a position and a running checksum.
const POSITION: Field = (0, 4);
const CHECK: Field = (4, 4);
const BUFFER: u32 = DATA;

#[derive(Clone, Copy)]
enum Encoding {
    LittleEndian,
    BigEndian,
    Varint,
}

pub(super) fn write(module: &mut Module, rng: &mut Rng, scale: u32) {
    let (kinds, count, mut start) = (4 * scale, 64, BUFFER + 8192);
    for kind in 0..kinds {
        let fields = rng.usize(4..=10);
        let record = Record::random(rng, fields);
        let encodings = [Encoding::LittleEndian, Encoding::BigEndian, Encoding::Varint];
        let format: Vec<_> =
            record.fields.iter().map(|&field| (field, encodings[rng.usize(..5) / 2])).collect();
        module.data(start, random_bytes(rng, count * record.bytes));

        let (encoder, decoder) = (format!("encode{kind}"), format!("decode{kind}"));
        for (name, code) in [(&encoder, encode as fn(&mut Body, _, _)), (&decoder, decode)] {
            module.procedure(name, &["stream", "item"], |body| {
                for &(field, encoding) in &format {
                    code(body, var("item").deref(0).field(field), encoding);
                    body.store(&stream(CHECK), stream(CHECK).get() + var("value"));
                }
            });
        }
        module.function(&format!("round_trip{kind}"), &[], |body| {
            let (stream, item) = (body.allocate(8), body.allocate(record.bytes));
            body.store(&stream.field(CHECK), 0);
            body.store(&stream.field(POSITION), BUFFER);
            body.count("i", count, |body| {
                let item = record.element(start, var("i"));
                body.push(call(&encoder, [stream.address(), item.address()]));
            });
            body.store(&stream.field(POSITION), BUFFER);
            body.count("i", count, |body| {
                body.push(call(&decoder, [stream.address(), item.address()]));
                body.accumulate(item.field(record.any_field(rng)).get());
            });
            body.accumulate(stream.field(CHECK).get());
        });
        start += count * record.bytes;
    }
    write_main(module, 64 / scale, |body| {
        (0..kinds).for_each(|kind| body.accumulate(call(&format!("round_trip{kind}"), [])));
    });
}

fn encode(body: &mut Body, field: Place, encoding: Encoding) {
    body.bind("value", field.get());
    if let Encoding::Varint = encoding {
        body.bind("rest", var("value"));
        body.repeat_while(var("rest").op("ge_u", 128), |body| {
            put(body, var("rest") | 128);
            body.assign("rest", var("rest") >> 7);
        });
        return put(body, var("rest"));
    }
    body.bind("at", stream(POSITION).get());
    for (byte, shift) in bytes(&field, encoding) {
        body.store(&byte, var("value") >> shift);
    }
    advance(body, field.bytes);
}

fn decode(body: &mut Body, field: Place, encoding: Encoding) {
    if let Encoding::Varint = encoding {
        body.bind("value", 0);
        body.bind("shift", 0);
        body.bind("byte", 128);
        body.repeat_while(var("byte") & 128, |body| {
            body.assign("byte", stream(POSITION).get().deref(1).get());
            advance(body, 1);
            body.assign("value", var("value") | ((var("byte") & 127) << var("shift")));
            body.assign("shift", var("shift") + 7);
        });
    } else {
        body.bind("at", stream(POSITION).get());
        let parts = bytes(&field, encoding).map(|(byte, shift)| byte.get() << shift);
        body.bind("value", parts.reduce(|all, part| all | part).expect("a field has bytes"));
        advance(body, field.bytes);
    }
    body.store(&field, var("value"));
}

/// Each byte of a field's encoding from the local `at` on, and its place in the value.
fn bytes(field: &Place, encoding: Encoding) -> impl Iterator<Item = (Place, u32)> + use<> {
    let count = field.bytes;
    (0..count).map(move |index| {
        let rank = if let Encoding::BigEndian = encoding { count - 1 - index } else { index };
        (var("at").deref(0).field((index, 1)), 8 * rank)
    })
}

fn stream(field: Field) -> Place {
    var("stream").deref(0).field(field)
}

fn put(body: &mut Body, byte: Expr) {
    body.store(&stream(POSITION).get().deref(1), byte);
    advance(body, 1);
}

fn advance(body: &mut Body, bytes: u32) {
    body.store(&stream(POSITION), stream(POSITION).get() + bytes);
}

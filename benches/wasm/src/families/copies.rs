//! Messages that are assembled from fills and copies, and pass through a ring buffer.

use super::{random_bytes, write_main};
use crate::emit::{DATA, Module, Record, call, var};
use fastrand::Rng;

const PAYLOADS: u32 = DATA;
const SLOTS: u32 = 32;

pub(super) fn write(module: &mut Module, rng: &mut Rng, scale: u32) {
    module.data(PAYLOADS, random_bytes(rng, 1024));
    let (kinds, mut ring) = (4 * scale, PAYLOADS + 1024);
    for kind in 0..kinds {
        let fields = rng.usize(3..=8);
        let header = Record::random(rng, fields);
        // Some messages are too long for any compiler to copy inline.
        let (tag_bytes, text_bytes) = (4 * rng.u32(1..=4), 16 << rng.u32(..5));
        let (tag, text) = ((header.bytes, tag_bytes), (header.bytes + tag_bytes, text_bytes));
        let message = Record { fields: Vec::new(), bytes: text.0 + text_bytes };

        module.procedure(&format!("send{kind}"), &["id"], |body| {
            let draft = body.allocate(message.bytes);
            body.fill(&draft.field((0, header.bytes)), 0);
            for &field in header.fields.iter().step_by(2) {
                body.store(&draft.field(field), var("id").mix(kind.into(), rng));
            }
            body.copy(&draft.field(tag), &((var("id") & 255) + PAYLOADS).deref(tag_bytes));
            body.fill(&draft.field(text), u32::from(b' '));
            let (from, length) = ((var("id") & 511) + PAYLOADS, var("id") & (text_bytes - 1));
            body.push(format_args!(
                "(memory.copy {} {from} {length})",
                draft.field(text).address()
            ));
            body.copy(&message.element(ring, var("id") & (SLOTS - 1)), &draft);
        });
        module.function(&format!("receive{kind}"), &["id"], |body| {
            let (slot, copy) =
                (message.element(ring, var("id") & (SLOTS - 1)), body.allocate(message.bytes));
            body.copy(&copy, &slot);
            body.fill(&slot.field((0, header.bytes)), 0);
            for field in header.fields.iter().copied().chain([(tag.0, 4), (text.0 + 4, 4)]) {
                body.accumulate(copy.field(field).get());
            }
        });
        ring += SLOTS * message.bytes;
    }
    write_main(module, 64 / scale, |body| {
        for kind in 0..kinds {
            let id = || var("pass") * SLOTS + var("i");
            body.count("i", SLOTS, |body| body.push(call(&format!("send{kind}"), [id()])));
            body.count("i", SLOTS, |body| body.accumulate(call(&format!("receive{kind}"), [id()])));
        }
    });
}

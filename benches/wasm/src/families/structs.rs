//! A simulation whose records are passed, returned and assigned by value.

use super::{random_bytes, write_main};
use crate::emit::{Body, DATA, Module, Place, Record, call, var};
use fastrand::Rng;

pub(super) fn write(module: &mut Module, rng: &mut Rng, scale: u32) {
    let (kinds, count, mut start) = (4 * scale, 64, DATA);
    for kind in 0..kinds {
        let fields = rng.usize(3..=8);
        let record = Record::random(rng, fields);
        module.data(start, random_bytes(rng, count * record.bytes));
        module.procedure(&format!("step{kind}"), &["result", "a", "b"], |body| {
            step(body, rng, &record)
        });

        // items[i] = step(items[i], items[i + 1])
        module.function(&format!("sweep{kind}"), &[], |body| {
            let [a, b, result] = [(); 3].map(|()| body.allocate(record.bytes));
            body.count("i", count, |body| {
                body.copy(&a, &record.element(start, var("i")));
                body.copy(&b, &record.element(start, (var("i") + 1) & (count - 1)));
                body.push(call(&format!("step{kind}"), [&result, &a, &b].map(Place::address)));
                body.copy(&record.element(start, var("i")), &result);
                body.accumulate(result.field(record.any_field(rng)).get());
            });
        });
        start += count * record.bytes;
    }
    write_main(module, 64 / scale, |body| {
        (0..kinds).for_each(|kind| body.accumulate(call(&format!("sweep{kind}"), [])));
    });
}

/// ```text
/// delta = { field: mix(a.field, b.other), .. };  total = {};
/// repeat a few times { total.f = mix(total.f, delta.g); ..; every other time { delta.g += 1 } }
/// next = a;  next.f = mix(next.f, total.g); ..;  return next
/// ```
fn step(body: &mut Body, rng: &mut Rng, record: &Record) {
    let [result, a, b] = ["result", "a", "b"].map(|name| var(name).deref(record.bytes));
    let [delta, total, next] = [(); 3].map(|()| body.allocate(record.bytes));
    for &field in &record.fields {
        let other = b.field(record.any_field(rng)).get();
        body.store(&delta.field(field), a.field(field).get().mix(other, rng));
    }
    body.fill(&total, 0);
    body.count("i", rng.u32(2..=6), |body| {
        update(body, rng, record, &total, &delta);
        let changed = delta.field(record.any_field(rng));
        body.when(var("i") & 1, |body| body.store(&changed, changed.get() + 1));
    });
    body.copy(&next, &a);
    update(body, rng, record, &next, &total);
    body.copy(&result, &next);
}

/// Mixes fields of `from` into some fields of `to`.
fn update(body: &mut Body, rng: &mut Rng, record: &Record, to: &Place, from: &Place) {
    for _ in 0..rng.usize(2..=record.fields.len()) {
        let (target, source) = (to.field(record.any_field(rng)), from.field(record.any_field(rng)));
        body.store(&target, target.get().mix(source.get(), rng));
    }
}

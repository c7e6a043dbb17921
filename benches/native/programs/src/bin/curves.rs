//! kurbo: measures, strokes and intersects paths of Bézier curves.
//!
//! `flatten` is left out: LLVM folds a `powi` in it to a value that differs in the last bit.

use kurbo::{
    Affine, BezPath, Line, ParamCurveArclen, ParamCurveNearest, Point, Shape, Stroke, StrokeOpts,
    stroke,
};
use workloads::{Dice, digest};

fn path(dice: &mut Dice) -> BezPath {
    let mut point = || Point::new(dice.roll(500).into(), dice.roll(500).into());
    let mut path = BezPath::new();
    path.move_to(point());
    for _ in 0..4 {
        path.curve_to(point(), point(), point());
        path.quad_to(point(), point());
        path.line_to(point());
    }
    path.close_path();
    path
}

fn main() {
    let (mut dice, mut result) = (Dice::default(), 0);
    let (center, diagonal) = (Point::new(250.0, 250.0), Line::new((0.0, 0.0), (600.0, 500.0)));
    let mut record = |figure: f64| result = digest(result, (figure.abs() * 100.0) as u64);
    for _ in 0..100 {
        let path = Affine::skew(0.25, 0.0) * path(&mut dice);
        record(stroke(&path, &Stroke::new(4.0), &StrokeOpts::default(), 0.25).area());
        record(path.area() + path.bounding_box().area() + f64::from(path.winding(center)));
        for segment in path.segments() {
            record(segment.nearest(center, 0.01).distance_sq);
            record(segment.inv_arclen(segment.arclen(1e-3) / 3.0, 1e-3));
            segment.intersect_line(diagonal).iter().for_each(|crossing| record(crossing.line_t));
        }
    }
    println!("{result}");
}

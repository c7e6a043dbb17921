// The Mandelbrot set: a tight loop over one small struct, with no calls in it.

#[derive(Clone, Copy)]
struct Complex {
    re: f64,
    im: f64,
}

fn escape_time(c: Complex, limit: usize) -> usize {
    let mut z = c;
    let mut steps = 0;
    while steps < limit && z.re * z.re + z.im * z.im <= 4.0 {
        let square = Complex { re: z.re * z.re - z.im * z.im, im: 2.0 * z.re * z.im };
        z = Complex { re: square.re + c.re, im: square.im + c.im };
        steps += 1;
    }
    steps
}

fn run(rounds: usize) -> usize {
    let mut total = 0;
    for round in 0..rounds {
        for row in 0..128 {
            for column in 0..192 {
                let c = Complex { re: column as f64 / 64.0 - 2.0, im: row as f64 / 64.0 - 1.0 };
                total += escape_time(c, 100 + round % 4);
            }
        }
    }
    total
}

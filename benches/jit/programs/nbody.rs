// Planets under gravity, with vectors that are passed to small functions by value.

const BODIES: usize = 6;

#[derive(Clone, Copy)]
struct Vector {
    x: f64,
    y: f64,
    z: f64,
}

#[derive(Clone, Copy)]
struct Body {
    position: Vector,
    velocity: Vector,
    mass: f64,
}

fn difference(a: Vector, b: Vector) -> Vector {
    Vector { x: a.x - b.x, y: a.y - b.y, z: a.z - b.z }
}

fn advanced(start: Vector, direction: Vector, by: f64) -> Vector {
    Vector {
        x: start.x + direction.x * by,
        y: start.y + direction.y * by,
        z: start.z + direction.z * by,
    }
}

fn length_squared(v: Vector) -> f64 {
    v.x * v.x + v.y * v.y + v.z * v.z
}

fn step(mut bodies: [Body; BODIES], time: f64) -> [Body; BODIES] {
    for i in 0..BODIES {
        for j in i + 1..BODIES {
            let apart = difference(bodies[i].position, bodies[j].position);
            let squared = length_squared(apart) + 0.01;
            let pull = time / (squared * sqrt(squared));
            bodies[i].velocity = advanced(bodies[i].velocity, apart, -pull * bodies[j].mass);
            bodies[j].velocity = advanced(bodies[j].velocity, apart, pull * bodies[i].mass);
        }
    }
    for i in 0..BODIES {
        let body = bodies[i];
        bodies[i].position = advanced(body.position, body.velocity, time);
    }
    bodies
}

fn run(rounds: usize) -> usize {
    let origin = Vector { x: 0.0, y: 0.0, z: 0.0 };
    let mut bodies = [Body { position: origin, velocity: origin, mass: 40.0 }; BODIES];
    for i in 1..BODIES {
        let radius = 2.0 * i as f64;
        let velocity = Vector { x: 0.0, y: sqrt(40.0 / radius), z: 0.1 };
        bodies[i] = Body { position: Vector { x: radius, y: 0.0, z: 0.0 }, velocity, mass: 0.01 };
    }
    for _ in 0..rounds * 15000 {
        bodies = step(bodies, 0.001);
    }
    (length_squared(bodies[1].position) * 1e9) as usize
}

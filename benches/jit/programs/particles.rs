// Bouncing particles: each is copied out of a heap array, changed, and copied back.

const COUNT: usize = 1000;

#[derive(Clone, Copy)]
struct Axis {
    position: f64,
    speed: f64,
}

#[derive(Clone, Copy)]
struct Particle {
    x: Axis,
    y: Axis,
    age: usize,
    bounces: usize,
}

struct World {
    particles: [Particle; COUNT],
    gravity: f64,
    width: f64,
}

fn tick(mut world: Ref<World>) {
    for i in 0..COUNT {
        let mut particle = world.particles[i];
        let x = particle.x;
        let y = particle.y;
        particle.x = Axis { position: x.position + x.speed, speed: x.speed };
        particle.y = Axis { position: y.position + y.speed, speed: y.speed - world.gravity };
        if particle.x.position < 0.0 || particle.x.position > world.width {
            particle.x = Axis { position: x.position, speed: -x.speed };
        }
        if particle.y.position < 0.0 {
            particle.y = Axis { position: y.position, speed: -y.speed };
            particle.bounces += 1;
        }
        particle.age += 1;
        world.particles[i] = particle;
    }
}

fn run(rounds: usize) -> usize {
    let still = Axis { position: 50.0, speed: 0.0 };
    let particles = [Particle { x: still, y: still, age: 0, bounces: 0 }; COUNT];
    let mut world = new(World { particles, gravity: 0.01, width: 100.0 });
    for i in 0..COUNT {
        world.particles[i].x.speed = (i % 17) as f64 * 0.1 - 0.8;
        world.particles[i].y.speed = (i % 23) as f64 * 0.05;
    }
    for _ in 0..rounds * 300 {
        tick(world);
    }
    let mut total = 0;
    for i in 0..COUNT {
        let particle = world.particles[i];
        total += particle.age + particle.bounces * i + particle.x.position as usize;
    }
    total
}

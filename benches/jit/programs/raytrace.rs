// Rays that bounce between spheres: nested structs as arguments and results.

const SPHERES: usize = 8;

#[derive(Clone, Copy)]
struct Vector {
    x: f64,
    y: f64,
    z: f64,
}

#[derive(Clone, Copy)]
struct Ray {
    origin: Vector,
    direction: Vector,
}

#[derive(Clone, Copy)]
struct Sphere {
    center: Vector,
    radius: f64,
    shine: f64,
}

#[derive(Clone, Copy)]
struct Hit {
    found: bool,
    distance: f64,
    sphere: usize,
}

struct Scene {
    spheres: [Sphere; SPHERES],
    light: Vector,
}

fn dot(a: Vector, b: Vector) -> f64 {
    a.x * b.x + a.y * b.y + a.z * b.z
}

fn along(start: Vector, v: Vector, by: f64) -> Vector {
    Vector { x: start.x + v.x * by, y: start.y + v.y * by, z: start.z + v.z * by }
}

fn normalized(v: Vector) -> Vector {
    along(Vector { x: 0.0, y: 0.0, z: 0.0 }, v, 1.0 / sqrt(dot(v, v)))
}

fn nearest(scene: Ref<Scene>, ray: Ray) -> Hit {
    let mut best = Hit { found: false, distance: 1e9, sphere: 0 };
    for index in 0..SPHERES {
        let sphere = scene.spheres[index];
        let offset = along(sphere.center, ray.origin, -1.0);
        let middle = dot(offset, ray.direction);
        let squared = middle * middle - dot(offset, offset) + sphere.radius * sphere.radius;
        if squared > 0.0 {
            let distance = middle - sqrt(squared);
            if distance > 1e-6 && distance < best.distance {
                best = Hit { found: true, distance, sphere: index };
            }
        }
    }
    best
}

fn brightness(scene: Ref<Scene>, ray: Ray, bounces: usize) -> f64 {
    let hit = nearest(scene, ray);
    if !hit.found || bounces == 0 {
        return 0.1;
    }
    let sphere = scene.spheres[hit.sphere];
    let point = along(ray.origin, ray.direction, hit.distance);
    let normal = normalized(along(point, sphere.center, -1.0));
    let in_shadow = nearest(scene, Ray { origin: point, direction: scene.light }).found;
    let facing = dot(normal, scene.light);
    let direct = if in_shadow || facing < 0.0 { 0.0 } else { facing };
    let direction = along(ray.direction, normal, -2.0 * dot(normal, ray.direction));
    direct + sphere.shine * brightness(scene, Ray { origin: point, direction }, bounces - 1)
}

fn run(rounds: usize) -> usize {
    let eye = Vector { x: 0.0, y: 0.0, z: 0.0 };
    let spheres = [Sphere { center: eye, radius: 1.2, shine: 0.5 }; SPHERES];
    let mut scene = new(Scene { spheres, light: normalized(Vector { x: 1.0, y: 2.0, z: -1.0 }) });
    for i in 0..SPHERES {
        scene.spheres[i].center = Vector {
            x: (i % 3) as f64 * 2.5 - 2.5,
            y: (i / 3) as f64 * 2.5 - 2.5,
            z: 7.0 + (i % 2) as f64,
        };
    }
    let mut total = 0.0;
    for pixel in 0..rounds * 16384 {
        let x = (pixel % 128) as f64 / 128.0 - 0.5;
        let y = (pixel / 128 % 128) as f64 / 128.0 - 0.5;
        let direction = normalized(Vector { x, y, z: 1.0 });
        total += brightness(scene, Ray { origin: eye, direction }, 4);
    }
    (total * 1e6) as usize
}

// Products of dense matrices on the heap: scalar locals and bounds checks, and no structs.

const SIZE: usize = 64;

struct Matrix {
    cells: [[usize; SIZE]; SIZE],
}

fn product(a: Ref<Matrix>, b: Ref<Matrix>) -> Ref<Matrix> {
    let mut result = new(Matrix { cells: [[0; SIZE]; SIZE] });
    for row in 0..SIZE {
        for column in 0..SIZE {
            let mut sum = 0;
            for k in 0..SIZE {
                sum += a.cells[row][k] * b.cells[k][column];
            }
            result.cells[row][column] = sum % 1000003;
        }
    }
    result
}

fn run(rounds: usize) -> usize {
    let mut base = new(Matrix { cells: [[0; SIZE]; SIZE] });
    for row in 0..SIZE {
        for column in 0..SIZE {
            base.cells[row][column] = (row * 31 + column * column) % 97;
        }
    }
    let mut power = base;
    for _ in 0..rounds * 10 {
        power = product(power, base);
    }
    power.cells[3][5]
}

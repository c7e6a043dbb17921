// The game of life on a board that is an array, passed and returned by value.

const SIDE: usize = 32;

fn next_generation(board: [[bool; SIDE]; SIDE]) -> [[bool; SIDE]; SIDE] {
    let mut next = board;
    for row in 0..SIDE {
        let rows = [(row + SIDE - 1) % SIDE, row, (row + 1) % SIDE];
        for column in 0..SIDE {
            let left = (column + SIDE - 1) % SIDE;
            let right = (column + 1) % SIDE;
            let mut alive = 0;
            for near in 0..3 {
                let line = rows[near];
                alive += board[line][left] as usize
                    + board[line][column] as usize
                    + board[line][right] as usize;
            }
            next[row][column] = alive == 3 || (alive == 4 && board[row][column]);
        }
    }
    next
}

fn run(rounds: usize) -> usize {
    let mut board = [[false; SIDE]; SIDE];
    let mut seed = 11;
    let mut total = 0;
    for generation in 0..rounds * 300 {
        for _ in 0..16 {
            seed = seed * 48271 % 2147483647;
            board[seed % SIDE][seed / SIDE % SIDE] = true;
        }
        board = next_generation(board);
        total += generation * board[generation % SIDE][7] as usize;
    }
    total
}

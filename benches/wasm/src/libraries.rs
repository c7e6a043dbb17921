//! Real C libraries from crates.io, compiled to Wasm with the drivers in `c/`.

use anyhow::Result;
use bench_harness::{tools, wasi};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

pub(crate) struct Library {
    pub name: &'static str,
    /// Enough for about a fifth of a second at `-O2`.
    pub rounds: u32,
    package: &'static str,
    folder: &'static str,
    /// Source files without their `.c`, and options.
    sources: &'static str,
    options: &'static str,
}

pub(crate) const LIBRARIES: [Library; 5] = [
    Library {
        name: "bzip2",
        rounds: 20,
        package: "bzip2-sys",
        folder: "bzip2-1.0.8",
        sources: "blocksort bzlib compress crctable decompress huffman randtable",
        options: "-DBZ_NO_STDIO",
    },
    Library {
        name: "expat",
        rounds: 200,
        package: "expat-sys",
        folder: "expat/lib",
        sources: "xmlparse xmlrole xmltok",
        options: "-DHAVE_MEMMOVE -DBYTEORDER=1234 -DXML_CONTEXT_BYTES=1024",
    },
    Library {
        name: "lz4",
        rounds: 600,
        package: "lz4-sys",
        folder: "liblz4/lib",
        sources: "lz4",
        options: "",
    },
    Library {
        name: "zlib",
        rounds: 40,
        package: "libz-sys",
        folder: "src/zlib",
        sources: "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil",
        options: "",
    },
    Library {
        name: "zstd",
        rounds: 200,
        package: "zstd-sys",
        folder: "zstd/lib",
        sources: "common/entropy_common common/error_private common/fse_decompress common/xxhash \
                  common/zstd_common compress/fse_compress compress/hist compress/huf_compress \
                  compress/zstd_compress compress/zstd_compress_literals \
                  compress/zstd_compress_sequences compress/zstd_compress_superblock \
                  compress/zstd_double_fast compress/zstd_fast compress/zstd_ldm \
                  compress/zstd_preSplit decompress/huf_decompress decompress/zstd_ddict \
                  decompress/zstd_decompress decompress/zstd_decompress_block",
        // The driver's level needs none of the slower match finders.
        options: "-DZSTD_EXCLUDE_GREEDY_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_LAZY_BLOCK_COMPRESSOR \
                  -DZSTD_EXCLUDE_LAZY2_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTLAZY2_BLOCK_COMPRESSOR \
                  -DZSTD_EXCLUDE_BTOPT_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTULTRA_BLOCK_COMPRESSOR",
    },
];

impl Library {
    /// Compiles it at `-O0` or `-O2`, unless `work` has the result already.
    pub(crate) fn build(&self, level: &str, work: &Path) -> Result<PathBuf> {
        let drivers = Path::new(env!("CARGO_MANIFEST_DIR")).join("c");
        let driver = drivers.join(self.name).with_extension("c");
        let folder = tools::source_of(&drivers.join("Cargo.toml"), self.package)?.join(self.folder);

        let mut clang = wasi::clang()?;
        clang.args([level, "-I"]).arg(&folder);
        clang.args(self.options.split_whitespace()).arg(&driver);
        clang.args(self.sources.split_whitespace().map(|name| folder.join(format!("{name}.c"))));

        let mut inputs = DefaultHasher::new();
        let drivers = (std::fs::read(&driver)?, std::fs::read(drivers.join("driver.h"))?);
        (format!("{clang:?}"), drivers).hash(&mut inputs);
        let module = work.join(format!("{}{level}-{:08x}.wasm", self.name, inputs.finish() as u32));
        if !module.exists() {
            tools::run(clang.arg("-o").arg(&module))?;
        }
        Ok(module)
    }
}

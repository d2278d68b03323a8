//! Keeps committed files that are made from code equal to what the code gives.

use std::path::PathBuf;

/// The checkout under test. Read at run time, because one build folder can serve several checkouts.
pub fn repository() -> PathBuf {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("run this through cargo"));
    package.ancestors().find(|folder| folder.join("Cargo.lock").exists()).unwrap().to_owned()
}

/// Compares the file at `path` in the repository with `expected`, or with UPDATE_GENERATED=1 rewrites it.
pub fn assert_generated(path: &str, expected: &str) {
    let file = repository().join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, expected).unwrap();
    }
    let committed = std::fs::read_to_string(&file).unwrap_or_default();
    assert!(committed == expected, "{path} is out of date; run this test with UPDATE_GENERATED=1 and read the diff");
}

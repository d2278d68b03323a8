//! The macro that embeds the assets cannot tell cargo that one has been added.

fn main() {
    println!("cargo::rerun-if-changed=assets");
}

//! Has the binary remember where its NetCDF lies, so that it starts without the module loaded.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=NETCDF_DIR");
    println!("cargo::rerun-if-env-changed=HDF5_DIR");
    if std::env::var_os("CARGO_FEATURE_STATIC").is_some() {
        return;
    }
    let config = std::env::var_os("NETCDF_DIR")
        .map_or("nc-config".into(), |root| Path::new(&root).join("bin/nc-config"));
    let netcdf = Command::new(config)
        .arg("--libdir")
        .output()
        .ok()
        .and_then(|asked| String::from_utf8(asked.stdout).ok());
    let hdf5 = std::env::var("HDF5_DIR").ok().map(|root| root + "/lib");
    for folder in netcdf.iter().chain(&hdf5).map(|folder| folder.trim()) {
        if folder.starts_with('/') && !folder.starts_with("/usr/lib") && !folder.starts_with("/lib")
        {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
        }
    }
}

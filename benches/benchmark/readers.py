"""Writes each format with its usual library, and reduces it with that library as a user would.

readers.py write FORMAT FOLDER SCALE
readers.py read FORMAT FOLDER
readers.py start FORMAT                 only loads the library
"""

import importlib
import json
import math
import sys
from pathlib import Path

import numpy as np

FIELDS, LEVELS, ROWS, COLUMNS = 8, 40, 360, 720


def fields(scale, levels=LEVELS, dtype="f4"):
    """Smooth with some noise, so that they compress about as a model's do."""
    random, rows = np.random.default_rng(0), math.ceil(ROWS * scale)
    smooth = 270 + 30 * np.outer(np.cos(np.arange(rows) / 50), np.sin(np.arange(COLUMNS) / 70))
    for field in range(FIELDS):
        noise = random.uniform(-0.3, 0.3, (levels, rows, COLUMNS))
        yield f"v{field}", (smooth + noise).astype(dtype)


def reduce(values):
    planes = values.reshape(len(values), -1)
    return planes.mean(axis=1, dtype="f8"), planes.min(axis=1), planes.max(axis=1)


def write_hdf5(h5py, folder, scale):
    with h5py.File(folder / "out.h5", "w") as file:
        for name, values in fields(scale):
            file[f"state/{name}"] = values


def read_hdf5(h5py, folder):
    with h5py.File(folder / "out.h5") as file:
        for dataset in file["state"].values():
            reduce(dataset[...])


def zarr_writer(version, sharded=False):
    """With zarr's default codec: Blosc in version 2, and Zstandard in version 3."""

    def write(zarr, folder, scale):
        group = zarr.open_group(folder / "out.zarr", mode="w", zarr_format=version)
        names = ("lev", "lat", "lon")
        for name, values in fields(scale):
            layout = {"chunks": (1, *values.shape[1:]), "shards": values.shape if sharded else None}
            if version == 2:
                group.create_array(
                    name, data=values, attributes={"_ARRAY_DIMENSIONS": names}, **layout
                )
            else:
                group.create_array(name, data=values, dimension_names=names, **layout)

    return write


def read_zarr(zarr, folder):
    for _, array in zarr.open_group(folder / "out.zarr", mode="r").arrays():
        reduce(array[...])


def write_npy(_, folder, scale):
    for letter, (_, values) in zip("abcdefgh", fields(scale), strict=True):
        np.save(folder / f"{letter}.npy", values)


def read_npy(_, folder):
    for path in folder.glob("*.npy"):
        reduce(np.load(path))


def write_npz(_, folder, scale):
    np.savez_compressed(folder / "out.npz", **dict(fields(scale)))


def read_npz(_, folder):
    for values in np.load(folder / "out.npz").values():
        reduce(values)


def write_serialbox(_, folder, scale):
    """By hand, since few machines have Serialbox. Its sizes are in Fortran's order."""
    sizes = {}
    for name, values in fields(scale, LEVELS // 2, "f8"):
        values.tofile(folder / f"out_{name}.dat")
        sizes[name] = values.shape[::-1]
    field_map = {
        name: {"dims": dims, "meta_info": None, "type_id": 5} for name, dims in sizes.items()
    }
    savepoints = {
        "savepoints": [{"name": "end", "meta_info": None}],
        "fields_per_savepoint": [{"end": dict.fromkeys(sizes, 0)}],
    }
    meta = {"serialbox_version": 263, "prefix": "out", "global_meta_info": None}
    meta |= {"field_map": field_map, "savepoint_vector": savepoints}
    table = {name: [[0, ""]] for name in sizes}
    archive = {"archive_name": "Binary", "archive_version": 0, "fields_table": table}
    (folder / "MetaData-out.json").write_text(json.dumps(meta))
    (folder / "ArchiveMetaData-out.json").write_text(json.dumps(archive))


def read_serialbox(_, folder):
    for name, field in json.loads((folder / "MetaData-out.json").read_text())["field_map"].items():
        reduce(np.fromfile(folder / f"out_{name}.dat").reshape(field["dims"][::-1]))


def write_mitgcm(_, folder, scale):
    for letter, (_, values) in zip("abcdefgh", fields(scale), strict=True):
        values.astype(">f4").tofile(folder / f"{letter}.data")
        sizes = ", ".join(f"{size}, 1, {size}" for size in values.shape[::-1])
        meta = f"nDims = [3]; dimList = [{sizes}]; dataprec = ['float32']; nrecords = [1];"
        (folder / f"{letter}.meta").write_text(meta)


def read_mitgcm(_, folder):
    for path in folder.glob("*.data"):
        reduce(np.fromfile(path, ">f4").reshape(LEVELS, -1))


def grib_writer(edition, packing, levels):
    def write(eccodes, folder, scale):
        with open(folder / "out.grb", "wb") as file:
            for step, (_, values) in enumerate(fields(scale, levels, "f8")):
                for level, plane in enumerate(values):
                    message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
                    keys = {"Nj": len(plane), "Ni": COLUMNS, "step": step, "level": 10 + level}
                    eccodes.codes_set_key_vals(message, keys | {"bitsPerValue": 16})
                    eccodes.codes_set_values(message, plane.ravel())
                    eccodes.codes_set(message, "packingType", packing)
                    assert eccodes.codes_get(message, "packingType") == packing
                    eccodes.codes_write(message, file)
                    eccodes.codes_release(message)

    return write


def read_grib(eccodes, folder):
    with open(folder / "out.grb", "rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            reduce(eccodes.codes_get_values(message)[None])
            eccodes.codes_release(message)


def write_table(_, folder, scale):
    values = np.random.default_rng(0).normal(280, 10, (math.ceil(50_000 * scale), 10))
    header = " ".join(f"v{column}" for column in range(10))
    np.savetxt(folder / "out.txt", values, "%23.15e", header=header, comments="")


def read_table(pandas, folder):
    reduce(pandas.read_csv(folder / "out.txt", sep=r"\s+").to_numpy())


FORMATS = {
    "hdf5": ("h5py", write_hdf5, read_hdf5),
    "zarr2": ("zarr", zarr_writer(2), read_zarr),
    "zarr3": ("zarr", zarr_writer(3), read_zarr),
    "zarr3-sharded": ("zarr", zarr_writer(3, sharded=True), read_zarr),
    "npy": ("numpy", write_npy, read_npy),
    "npz": ("numpy", write_npz, read_npz),
    "serialbox": ("numpy", write_serialbox, read_serialbox),
    "mitgcm": ("numpy", write_mitgcm, read_mitgcm),
    "grib1": ("eccodes", grib_writer(1, "grid_simple", LEVELS), read_grib),
    "grib2-ccsds": ("eccodes", grib_writer(2, "grid_ccsds", LEVELS), read_grib),
    "grib2-jpeg2000": ("eccodes", grib_writer(2, "grid_jpeg", LEVELS // 4), read_grib),
    "grib2-png": ("eccodes", grib_writer(2, "grid_png", LEVELS // 4), read_grib),
    "table": ("pandas", write_table, read_table),
}

if __name__ == "__main__":
    job, name, *rest = sys.argv[1:]
    library, write, read = FORMATS[name]
    library = importlib.import_module(library)
    if job == "write":
        write(library, Path(rest[0]), float(rest[1]))
    elif job == "read":
        read(library, Path(rest[0]))

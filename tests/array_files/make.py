"""Writes samples.zip with numpy, zarr, xarray, serialbox4py and MITgcmutils, on x86-64."""

import os
import shutil
import tempfile

import numcodecs
import numpy as np
import serialbox as ser
import xarray
import zarr
from MITgcmutils import mds
from zarr import codecs

archive = os.path.abspath(os.path.join(os.path.dirname(__file__), "samples"))
os.chdir(tempfile.mkdtemp())
# Every array holds its cells' row-major positions plus one, so the tests need no second copy.
T = np.arange(1.0, 211.0).reshape(5, 6, 7)
NUMBERS = ["u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f2", "<f4", ">f4", ">f8"]

np.save("c.npy", T)
np.save("fortran.npy", np.asfortranarray(T.astype(">f4")))
with open("two.npy", "wb") as file:
    np.save(file, T), np.lib.format.write_array(file, T, version=(3, 0))
records = np.zeros(T.shape, np.dtype([("n", "u1"), ("x", ">f8"), ("z", "c8")], align=True))
records["n"], records["x"], records["z"] = T, T, T + 1j * T
rows = np.zeros(5, [("v", "f8", (6, 7))])
rows["v"] = T
types = {f"t{n}": T.astype(code) for n, code in enumerate(NUMBERS)}
np.savez("stored.npz", T=T, F=np.asfortranarray(T), records=records, rows=rows, one=1.0)
np.savez_compressed(
    "deflated.npz", T=T, F=np.asfortranarray(T), date=T.astype("i8").astype("M8[s]"), **types
)
np.savez("text.npz", T=T, names=np.array(["ozone", "été"]), objects=np.array([{"a": 1}]))
# The padding of an x86 long double holds whatever was in memory.
for name, padding in ("long", 0), ("long_again", 0xAB):
    long = T.astype(np.longdouble)
    long.view("u1").reshape(-1, 16)[:, 10:] = padding
    np.save(name, long)

group = zarr.open_group("v2.zarr", mode="w", zarr_format=2)
blosc = {
    f"blosc_{name}": numcodecs.Blosc(name, 5, n % 3)
    for n, name in enumerate(["blosclz", "lz4", "zstd", "zlib", "lz4hc"])
}
for name, codec in dict(
    blosc, T=numcodecs.Zstd(), none=None, gzip=numcodecs.GZip(), lz4=numcodecs.LZ4()
).items():
    group.create_array(name, data=T, chunks=(3, 6, 4), compressors=codec)
group.create_array(
    "in/F",
    data=T.astype(">f4"),
    chunks=(3, 4, 4),
    order="F",
    compressors=numcodecs.Zlib(),
    filters=[numcodecs.Shuffle(4)],
    chunk_key_encoding={"name": "v2", "separator": "/"},
)
group.create_array("one", data=np.array(1.0))
zarr.consolidate_metadata("v2.zarr")

budget = {
    "title": "a test",
    "budget": {"energy": [{"total": 2.5, "units": "J"}], "steps": [[1, 2], [3, 4]]},
}
group = zarr.open_group("v3.zarr", mode="w", attributes=budget)
group.create_array(
    "T", data=T, chunks=(3, 6, 4), dimension_names=("time", "lat", "lon"), attributes={"units": "K"}
)
group.create_array("shards", data=T, chunks=(2, 3, 2), shards=(4, 6, 4))
group.create_array(
    "index_first",
    data=T,
    chunks=(2, 3, 7),
    shards={"shape": (6, 6, 7), "index_location": "start"},
    compressors=codecs.BloscCodec(shuffle="bitshuffle"),
)
group.create_array(
    "in/turned",
    data=T,
    chunks=(3, 4, 5),
    filters=codecs.TransposeCodec(order=(2, 0, 1)),
    serializer=codecs.BytesCodec(endian="big"),
    compressors=[codecs.GzipCodec(), codecs.Crc32cCodec()],
)
group.create_array("z", data=T + 1j * T)
group.create_array("half", data=T.astype("f2"))
group.create_array("one", data=np.array(1.0))
# The first chunk holds only the fill value, so it is not written.
group.create_array("gap", data=T[0, 0], chunks=(1,), fill_value=1.0)
group.create_array("gap_in_shard", data=T[0, 0], chunks=(1,), shards=(4,), fill_value=1.0)

for version in 2, 3:
    wet = xarray.DataArray(
        np.where(T > 7, T, np.nan), dims=("time", "lat", "lon"), attrs={"units": "K"}
    )
    times = np.datetime64("2000-01-01") + np.arange(5) * np.timedelta64(6, "h")
    xarray.Dataset(
        {"T": wet, "packed": wet, "marked": wet, "names": ("n", np.array(["a", "bc"], object))},
        {"time": times},
    ).to_zarr(
        f"xarray{version}.zarr",
        zarr_format=version,
        consolidated=True,
        encoding={
            "packed": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9},
            "marked": {"_FillValue": -999.0},
        },
    )
zarr.open_group("lzma.zarr", mode="w", zarr_format=2).create_array(
    "T", data=T, compressors=numcodecs.LZMA()
)

os.mkdir("mitgcm")
mds.wrmds("mitgcm/T", T, itr=10, dataprec="float64")
mds.wrmds("mitgcm/T", T, itr=20, dataprec="float64")
mds.wrmds("mitgcm/diags", np.stack([T, T]), itr=10, times=[0.0, 60.0], fields=["THETA", "SALT"])

out = ser.Serializer(ser.OpenModeKind.Write, "serialbox", "model")
out.global_metainfo.insert("dt", 0.5)
halo = {f"__{axis}{side}halosize": 1 for axis in "ij" for side in ("minus", "plus")}
out.register_field("wide", ser.FieldMetainfo(ser.TypeID.Float64, list(T.T.shape), halo))
# As Fortran's interface registers a field with i and k, given the grid's halo in j.
section = {"__isize": 7, "__jsize": 0, "__ksize": 6, "__lsize": 0, "weight": 0.25}
out.register_field("section", ser.FieldMetainfo(ser.TypeID.Float64, [7, 6], halo | section))
out.write("section", ser.Savepoint("start"), T[0].T)
out.write("wide", ser.Savepoint("start"), T.T)
out.write("n", ser.Savepoint("start"), T.T.astype("i4"))
for step in 1, 2:
    for name in "physics", "dynamics":
        out.write("T", ser.Savepoint(name, {"step": step, "time": step / 3}), T.T)
out.write("q", ser.Savepoint("end"), T.T.astype("f4"))

# Each kernel has a savepoint before it and one after it.
out = ser.Serializer(ser.OpenModeKind.Write, "kernels", "model")
wet, state = T.T % 3 > 0, np.sqrt(T.T)
for step in 1, 2:
    for name, kernel in ("Warm", lambda t: t + 0.1 * wet / t), ("Mix", lambda t: (t + t[::-1]) / 3):
        if name == "Warm":
            out.write("wet", ser.Savepoint("Warm-In", {"step": step}), wet)
        out.write("T", ser.Savepoint(f"{name}-In", {"step": step}), state)
        state = kernel(state)
        out.write("T", ser.Savepoint(f"{name}-Out", {"step": step}), state)

shutil.make_archive(archive, "zip")

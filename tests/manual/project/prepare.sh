#!/usr/bin/env bash
# Makes the rest of the project. All builds pass at the tag v2.1; v2.2 adds a bug to the sources.
set -e

commit() {
    git add Makefile model.c build.sh experiments/*.toml experiments/fortran/{Makefile,model.c}
    git -c user.name=Ada -c user.email=ada@localhost commit -qm "$1"
    git tag "$1"
}

# Experiments, with their baselines and a night of history.
mkdir experiments/fortran
cp Makefile model.c experiments/fortran
cp experiments/aqua.toml experiments/aquaplanet.toml
cp experiments/fortran.toml experiments/shallow-water.toml
echo 'make gpu' > build.sh
git init -q
commit v2.1
make -s build/{O2,Ofast,gpu}/model
make -sC experiments/fortran build/{reference,fast-math}/model
probe suite --refresh
probe suite aquaplanet@alps --refresh

sed -i.old 's/BIAS 0/BIAS 1e-6/' model.c experiments/fortran/model.c
commit v2.2
make -sB build/Ofast/model
make -sBC experiments/fortran build/fast-math/model

# Runs that were made by hand.
run() {
    mkdir -p "$1"
    build/O2/model "$2" "${3:-1e-14}" 16 0 > "$1/out.csv"
}
for folder in ref ref2 reference candidate gpu run sp scratch/aqua/run1; do run "$folder" 0; done
for seed in 1 2 3; do
    run "member$seed" "$seed"
    run "gpu$seed" "$seed"
done
probe tolerance --reference ref --members member* -o baseline
cp -R baseline OLD

# Inputs to perturb.
ncgen -o init.nc << 'END'
netcdf init {
  variables: double T, QV, U, V, W, PS;
  data: T = 1.5; QV = 1.5; U = 1.5; V = 1.5; W = 1.5; PS = 1.5;
}
END
cp init.nc a.nc
cp init.nc b.nc
printf 'ABCDEFGHIJKLMNOP' > t.bin
for field in T q; do
    mkdir -p "init.zarr/$field"
    cp t.bin "init.zarr/$field/0"
    echo '{"zarr_format": 2, "dtype": "<f8", "order": "C", "shape": [2], "chunks": [2]}' \
        > "init.zarr/$field/.zarray"
done
echo '{"zarr_format": 2}' > init.zarr/.zgroup
mkdir data
cp t.bin data/model_PT.dat
echo '{"archive_name": "Binary", "fields_table": {"PT": [[0, ""]]}}' > data/ArchiveMetaData-model.json
cat > data/MetaData-model.json << 'END'
{
  "prefix": "model",
  "global_meta_info": null,
  "field_map": {"PT": {"type_id": 5, "dims": [2], "meta_info": null}},
  "savepoint_vector": {
    "savepoints": [{"name": "in", "meta_info": null}],
    "fields_per_savepoint": [{"in": {"PT": 0}}]
  }
}
END

# The files of probtest and COSMO.
tee run/YUPRTEST > reference/YUPRTEST << 'END'
#  var nt lev min imin jmin max imax jmax mean
T 0 1 1.0E+00 1 1 3.0E+00 1 1 2.0E+00
END
printf 'minval = 1e-12\nsteps = 0 10\n* = 0 1e-6\n' > TOLERANCE
cat > run/exp.amip.run << 'END'
EXPNAME=amip
cat > nml << EOF
&run pinit_seed = 0, pinit_amplitude = 0 /
EOF
END
ncgen -o run/amip.nc <<< 'netcdf amip { dimensions: time = 1, ncells = 2;
    variables: double time(time), T(time, ncells); data: time = 0; T = 1.5, 2.5; }'
probe probtest init --experiment-name amip --file-id NetCDF 'amip.nc'
probe probtest stats --no-ensemble --model-output-dir run --stats-file-name amip_reference.csv
cp amip_reference.csv amip_1.csv
cp amip_reference.csv amip_ref.csv
probe probtest tolerance --ensemble-files 'amip_{member_id}.csv' --member-ids 1 \
    --tolerance-files amip_tolerance.csv

mkdir -p ~/.local/share/bash-completion/completions

# Each build goes to build/NAME/model, beside its object files. The flags are gfortran's.
MPIFC ?= mpif90
FFLAGS = -std=f2018 -Wall -Wextra -fimplicit-none -fopenmp
# Each file comes after the modules that it uses.
SOURCES = settings.f90 parallel.f90 state.f90 dynamics.f90 physics.F90 journal.f90 files.f90 main.f90

# Fused multiply-adds could differ between a vector loop and its remainder, and so with nproma.
FLAGS_reference = -O2 -ffp-contract=off
FLAGS_debug = -O0 -g -fcheck=bounds
FLAGS_fast-math = -O3 -ffast-math
FLAGS_single-literal = $(FLAGS_reference) -DSINGLE_LITERAL

.PHONY: all
all: $(foreach name,reference debug fast-math single-literal,build/$(name)/model)

build/%/model: $(SOURCES) Makefile
	mkdir -p $(@D)
	cd $(@D) && $(MPIFC) $(FFLAGS) $(FLAGS_$*) $(shell nf-config --fflags) -c $(addprefix ../../,$(SOURCES))
	$(MPIFC) $(FFLAGS) $(FLAGS_$*) $(@D)/*.o -o $@ $(shell nf-config --flibs)

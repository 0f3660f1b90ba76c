gpu: build/gpu/model

build/%/model: model.c
	mkdir -p $(@D)
	$(CC) -c $< -o $(@D)/model.o
	$(CC) $(@D)/model.o -o $@

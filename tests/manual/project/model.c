/* Usage: model SEED AMPLITUDE STEPS FIRST. It prints a table. Its noise grows with time, and its
   error is of second order in 1 / STEPS. */
#include <stdio.h>
#include <stdlib.h>

#ifndef BIAS
#define BIAS 0
#endif

int main(int count, char **args) {
    if (count != 5) return 2;
    long seed = atol(args[1]);
    double amplitude = seed ? atof(args[2]) : 0, dt = 1 / atof(args[3]);
    srand48(seed);
    puts("time,T,QV,U,V");
    for (int time = atoi(args[4]); time < 4; time++, amplitude *= 10) {
        printf("%d", time);
        for (int field = 1; field <= 4; field++) {
            double noise = amplitude * (2 * drand48() - 1);
            printf(",%.16e", (field + time + dt * dt) * (1 + noise + BIAS));
        }
        puts("");
    }
    return 0;
}

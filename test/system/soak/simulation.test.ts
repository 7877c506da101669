// SIMULATION_PODS and SIMULATION_SEED make a longer run, or a different one.
import t from 'tap';
import { simulate } from '../../support/simulation/simulate.js';

const { SIMULATION_PODS = 1200, SIMULATION_SEED = 1 } = process.env;
simulate(t, { total: Number(SIMULATION_PODS), seed: Number(SIMULATION_SEED), leastPodsForSituation: 3 });

// A short run. test/system/soak/simulation.test.ts has the long one.
import t from 'tap';
import { simulate } from '../support/simulation/simulate.js';

simulate(t, { total: 360, seed: 1, leastPodsForSituation: 1 });

import { testContainer } from '../../support/platforms/essentials.js';

await testContainer('gvisor-run.sh');

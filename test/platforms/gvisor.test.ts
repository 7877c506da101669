import { testContainer } from './fixtures/essentials.js';

await testContainer('gvisor-run.sh');

import { testKernel } from '../../support/platforms/essentials.js';

await testKernel('x64', 'trixie');

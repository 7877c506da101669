import { testKernel } from '../../support/platforms/essentials.js';

await testKernel('arm64', 'trixie');

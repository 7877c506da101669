import { testKernel } from '../fixtures/essentials.js';

await testKernel('x64', 'bookworm');

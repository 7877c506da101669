import { testContainer } from './fixtures/essentials.js';

await testContainer('podman-run.sh', ['--rootless']);

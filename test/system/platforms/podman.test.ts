import { testContainer } from '../../support/platforms/essentials.js';

await testContainer('podman-run.sh');

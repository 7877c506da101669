import { main } from '../lib/cli/main.js';
import { openHost } from '../lib/process/open-host.js';

void openHost().then(main);

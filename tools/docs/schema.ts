// Writes the JSON Schema of the file that `epitaph up` reads. Run `npm run schema` after a change to the options.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { root } from '../build/paths.js';
import { upSchema } from './up-schema.js';

const filepath = join(root, 'schema/up.schema.json');
await writeFile(filepath, await format(JSON.stringify(upSchema()), { ...(await resolveConfig(filepath)), filepath }));

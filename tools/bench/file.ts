import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { MIB, rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { NAMED, otherInits, type Wrapper } from './subjects.js';

export async function file({ wrappers }: Settings): Promise<Results> {
  const files = [...wrappers, ...otherInits.map(([subject, [path]]): Wrapper => [subject, path])];
  const sizes = await Promise.all(
    files.map(async ([subject, path]) => {
      const bytes = await readFile(path);
      return { subject, plain: bytes.length / MIB, zipped: (await promisify(gzip)(bytes)).length / MIB };
    }),
  );
  const ours = sizes.find(({ subject }) => subject === NAMED);
  const rows = sizes.map(({ subject, plain, zipped }) => [
    subject === NAMED ? 'epitaph' : subject,
    rounded(plain),
    rounded(zipped),
  ]);
  return {
    tables: [{ title: 'The file', headings: ['', 'Size (MiB)', 'With gzip (MiB)'], rows }],
    targets: [
      atMost('The file', ours?.plain ?? NaN, 86, 'MiB'),
      atMost('The file, with gzip', ours?.zipped ?? NaN, 32, 'MiB'),
    ],
  };
}

// What `inject` costs on large input. Run by itself, with `npx tsx bench/inject.ts [ROUNDS]`, it prints its table.
import { fileURLToPath } from 'node:url';
import { largeManifest, measureInject, shapes } from '../test/fixtures/large-manifests.js';
import { formatMarkdown, type Table } from './report.js';
import { median, rounded } from './samples.js';
import { epitaph } from './subjects.js';

/** The second size shows how the cost grows. */
const MEGABYTES = [2, 4];

export async function largeInputs(rounds: number): Promise<Table> {
  const rows: string[][] = [];
  for (const shape of shapes) {
    for (const megabytes of MEGABYTES) {
      const { text, jobs } = largeManifest(shape, megabytes * 1e6);
      const [seconds, peaks] = [[] as number[], [] as number[]];
      for (let round = 0; round < rounds; round++) {
        const { cpuSeconds, peakMiB } = await measureInject([epitaph], text);
        seconds.push(cpuSeconds);
        peaks.push(peakMiB);
      }
      rows.push([shape, `${megabytes}`, `${jobs}`, rounded(median(seconds)), rounded(median(peaks)), `${rounds}`]);
    }
  }
  const headings = ['', 'Input (MB)', 'Jobs', 'Processor time (s)', 'Peak memory (MiB)', 'Samples'];
  return { title: 'inject, on input in which every Job is changed', headings, rows };
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  console.log(await formatMarkdown(await largeInputs(Number(process.argv[2] ?? 3))));

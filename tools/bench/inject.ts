import { largeManifest, measureInject, shapes } from '../../test/support/large-manifests.js';
import { median, rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { epitaph } from './subjects.js';

const TARGET_MEGABYTES = 2;
/** The second size shows how the cost grows. */
const MEGABYTES = [TARGET_MEGABYTES, 4];

export async function inject({ scaled }: Settings): Promise<Results> {
  const rounds = scaled(3);
  const rows: string[][] = [];
  const worst = { seconds: 0, peak: 0 };
  for (const shape of shapes) {
    for (const megabytes of MEGABYTES) {
      // One YAML document of the second size is past the limit on tokens.
      if (shape === 'one YAML List' && megabytes !== TARGET_MEGABYTES) continue;
      const { text, jobs } = largeManifest(shape, megabytes * 1e6);
      const samples = [];
      for (let round = 0; round < rounds; round++) samples.push(await measureInject([epitaph], text));
      const seconds = median(samples.map(({ cpuSeconds }) => cpuSeconds));
      const peak = median(samples.map(({ peakMiB }) => peakMiB));
      rows.push([shape, `${megabytes}`, `${jobs}`, rounded(seconds), rounded(peak), `${rounds}`]);
      if (megabytes !== TARGET_MEGABYTES || !shape.includes('JSON')) continue;
      worst.seconds = Math.max(worst.seconds, seconds);
      worst.peak = Math.max(worst.peak, peak);
    }
  }
  const headings = ['', 'Input (MB)', 'Jobs', 'Processor time (s)', 'Peak memory (MiB)', 'Samples'];
  return {
    tables: [{ title: 'Input in which every Job is changed (medians)', headings, rows }],
    targets: [
      atMost('Processor time for 2 MB of JSON, in the slowest shape', worst.seconds, 5, 's'),
      atMost('Peak memory for 2 MB of JSON, in the largest shape', worst.peak, 300, 'MiB'),
    ],
  };
}

import type { Readable } from 'node:stream';

const NEWLINE = 0x0a;
const LONGEST_LINE = 64 * 1024;

/** Reads a server's answer in the pieces that its protocol has, however the network cut it up. */
export class Reader {
  private readonly chunks: AsyncIterator<Buffer, undefined>;
  private buffer: Buffer = Buffer.alloc(0);
  private received = 0;

  /** A server that sends more than `limit` bytes makes a read fail. */
  constructor(
    stream: Readable,
    private readonly limit: number,
  ) {
    this.chunks = stream[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
  }

  /** Reads between one and `most` bytes, or none at the end of the stream. */
  async some(most: number): Promise<Buffer> {
    await this.fill();
    return this.take(most);
  }

  async bytes(count: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let left = count; left > 0;) {
      const piece = await this.some(left);
      if (piece.length === 0) throw new Error('closed without an answer');
      pieces.push(piece);
      left -= piece.length;
    }
    return Buffer.concat(pieces);
  }

  /**
   * Reads a line without its LF or CRLF, and cuts a very long one short. Returns undefined at the end of the stream.
   */
  async line(): Promise<string | undefined> {
    let text: string | undefined;
    while (await this.fill()) {
      const end = this.buffer.indexOf(NEWLINE);
      const piece = this.take(end < 0 ? Infinity : end + 1);
      text ??= '';
      if (text.length < LONGEST_LINE) text += piece.toString('latin1');
      if (end >= 0) break;
    }
    return text?.replace(/\r?\n$/, '');
  }

  private take(most: number): Buffer {
    const piece = this.buffer.subarray(0, most);
    this.buffer = this.buffer.subarray(piece.length);
    return piece;
  }

  private async fill(): Promise<boolean> {
    if (this.buffer.length > 0) return true;
    if (this.received > this.limit) throw new Error('the answer is too long');
    const { value } = await this.chunks.next();
    if (!value) return false;
    this.received += value.length;
    this.buffer = value;
    return true;
  }
}

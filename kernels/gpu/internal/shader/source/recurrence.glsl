// What the kernels of the gated delta rule share.
//
// A step takes each sequence from the position where its state stands to the end of its rows. Those before its first
// row are replayed from its journal. An entry is one such position. Its inputs are the channels of queries, keys and
// values, then each value head's alpha, and then each one's beta.
//
// A layer's part of a state is each value head's matrix, a column after a column, and then the channels of the last
// taps-1 positions. Its part of a journal is the inputs of JOURNAL_ROWS positions.

struct Course { Address from, journal; uint start, firstRowAt, end, sure, firstRow, firstEntry, firstKeep, keeps; };

Course courseOf(uint sequence) {
    Address at = args.courses + sequence * 48;
    uvec4 a = load128(at + 16), b = load128(at + 32);
    return Course(loadAddress(at), loadAddress(at + 8), a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w);
}

// A keep is a page that is to hold the state as it is before a position. A course's are in order.
uint keptAt(Course course, uint keep) { return keep < course.keeps ? load32(args.keeps + (course.firstKeep + keep) * 16 + 8) : ~0u; }
Address keptIn(Course course, uint keep) { return loadAddress(args.keeps + (course.firstKeep + keep) * 16); }

#define keyChannels (args.keyHeads * args.keyWidth)
#define valueChannels (args.valueHeads * args.valueWidth)
#define channels (2 * keyChannels + valueChannels)
#define inputs (channels + 2 * args.valueHeads)

Address historyIn(Address state, uint age, uint channel) {
    return state + (args.stateStart + 4 * (valueChannels * args.keyWidth + age * channels + channel));
}

Address journalled(Course course, uint position, uint index) {
    return course.journal + (args.journalStart + 4 * (position % JOURNAL_ROWS * inputs + index));
}

// inputOf returns an input of the position that is some way back from another.
float inputOf(Course course, uint position, uint back, uint index) {
    if (back > position) return 0.0f;
    position -= back;
    if (position < course.start) return uintBitsToFloat(load32(historyIn(course.from, course.start - 1 - position, index)));
    if (position < course.firstRowAt) return uintBitsToFloat(load32(journalled(course, position, index)));
    uint row = course.firstRow + position - course.firstRowAt, rate = index - channels;
    if (index < channels) return floatAt(args.from + row * channels + index);
    return floatAt(rowOf(rate < args.valueHeads ? args.alpha : args.beta, args.valueHeads, row) + rate % args.valueHeads);
}

// An entry's mixed inputs are in the same order, with decays and strengths for the alphas and betas.
uint mixedOf(uint entry) { return rowOf(args.mixed, inputs, entry); }

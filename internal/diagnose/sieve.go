package diagnose

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
)

// neededWords returns, in lower case, words of which every match of a regular
// expression holds at least one; nil if there are none such.
func neededWords(source string) []string {
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil
	}
	words, _ := wordsOf(parsed.Simplify())
	if shortest(words) == 0 {
		return nil
	}
	return words
}

// shortest returns the length of the shortest word, or 0 if there are none.
func shortest(words []string) int {
	if words == nil {
		return 0
	}
	return len(slices.MinFunc(words, func(a, b string) int { return len(a) - len(b) }))
}

// wordsOf also reports whether the words are the very texts that re matches, and so can be joined to their neighbours.
func wordsOf(re *syntax.Regexp) (words []string, whole bool) {
	switch re.Op {
	case syntax.OpLiteral:
		return []string{strings.ToLower(string(re.Rune))}, true
	case syntax.OpEmptyMatch, syntax.OpWordBoundary, syntax.OpBeginText, syntax.OpEndText:
		return []string{""}, true
	case syntax.OpCharClass:
		return wordsOfClass(re.Rune)
	case syntax.OpCapture:
		return wordsOf(re.Sub[0])
	case syntax.OpPlus:
		words, _ = wordsOf(re.Sub[0])
		return words, false
	case syntax.OpQuest:
		words, whole = wordsOf(re.Sub[0])
		return append(words, ""), whole
	case syntax.OpAlternate:
		return wordsOfAny(re.Sub)
	case syntax.OpConcat:
		return wordsOfSequence(re.Sub)
	}
	return nil, false
}

// wordsOfClass lists the characters of a small class, which is given as pairs of lowest and highest.
func wordsOfClass(ranges []rune) (words []string, whole bool) {
	const maxClass = 6
	for i := 0; i < len(ranges); i += 2 {
		for r := ranges[i]; r <= ranges[i+1]; r++ {
			words = append(words, strings.ToLower(string(r)))
			if len(words) > maxClass {
				return nil, false
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words), true
}

// wordsOfAny gathers the words of all the alternatives. If one of them needs no word, neither does the whole.
func wordsOfAny(alternatives []*syntax.Regexp) (words []string, whole bool) {
	whole = true
	for _, alternative := range alternatives {
		own, ownWhole := wordsOf(alternative)
		if own == nil {
			return nil, false
		}
		words = append(words, own...)
		whole = whole && ownWhole
	}
	return words, whole
}

// wordsOfSequence joins the words of neighbouring parts as far as it can, and returns the longest that this gives.
func wordsOfSequence(parts []*syntax.Regexp) (best []string, whole bool) {
	const maxWords = 64
	joined := []string{""}
	whole = true
	for _, part := range parts {
		own, ownWhole := wordsOf(part)
		switch {
		case !ownWhole:
			joined = []string{""}
			whole = false
		case len(joined)*len(own) > maxWords:
			joined = own
			whole = false
		default:
			joined = product(joined, own)
			own = joined
		}
		if shortest(own) > shortest(best) {
			best = own
		}
	}
	if whole {
		return joined, true
	}
	return best, false
}

func product(heads, tails []string) (joined []string) {
	for _, head := range heads {
		for _, tail := range tails {
			joined = append(joined, head+tail)
		}
	}
	return joined
}

// A sieve finds any of many words, ignoring case, far faster than they could be
// matched. It looks only at every stride-th group of bytes: a word of minWord
// bytes is sure to cover one. Shorter words are not looked for.
type sieve struct {
	// possible is set at the hash of each group in byGroup.
	possible [1 << hashBits]bool
	byGroup  map[uint64][]placedWord
	// size is the number of words.
	size int
}

// A placedWord is a word that has some group of bytes at an offset.
type placedWord struct {
	word   []byte
	offset int
	// number counts the sieve's words from 0.
	number int
}

const (
	stride    = 4
	groupSize = 6
	minWord   = stride + groupSize - 1
	hashBits  = 18
)

// groupAt packs the first groupSize bytes of data into a number, with letters in lower case. It reads eight bytes.
func groupAt(data []byte) uint64 {
	return (binary.LittleEndian.Uint64(data) | 0x2020202020202020) << (64 - 8*groupSize)
}

func hashOf(group uint64) uint64 { return (group >> 16) * 0x9E3779B97F4A7C15 >> (64 - hashBits) }

// everyday is what healthy logs are made of. The sieve knows a word by other groups where it can.
const everyday = `                iterations epoch steps loss learning rate accuracy validation training evaluation checkpoint
	number of samples elapsed time per memory allocated gradient batch size error failed: global tokens reward episode length
	saving model to the loading finished completed with running process worker device cuda total info warning: 000000
	terminated truncated ended with`

func newSieve(words []string) *sieve {
	s := &sieve{byGroup: map[uint64][]placedWord{}}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		if len(word) < minWord {
			continue
		}
		padded := []byte(word + "  ")
		for offset := range stride {
			for offset+stride+groupSize <= len(word) && strings.Contains(everyday, word[offset:offset+groupSize]) {
				offset += stride
			}
			group := groupAt(padded[offset:])
			s.possible[hashOf(group)] = true
			s.byGroup[group] = append(s.byGroup[group], placedWord{word: padded[:len(word)], offset: offset, number: s.size})
		}
		s.size++
	}
	return s
}

// find returns where one of the words starts, or -1, and its number. It passes over those that are muted.
func (s *sieve) find(data []byte, muted func(number int) bool) (start, number int) {
	for at := s.next(data, 0); at+groupSize <= len(data); at = s.next(data, at+stride) {
		var padded [8]byte
		copy(padded[:], data[at:])
		for _, w := range s.byGroup[groupAt(padded[:])] {
			start := at - w.offset
			last := len(w.word) - 1
			// Comparing the last byte first turns most near misses away cheaply.
			if start < 0 || start+last >= len(data) || data[start+last]|0x20 != w.word[last]|0x20 {
				continue
			}
			if !muted(w.number) && bytes.EqualFold(data[start:start+last+1], w.word) {
				return start, w.number
			}
		}
	}
	return -1, 0
}

// next skips the groups that no word has, as far as it can read eight bytes at once.
func (s *sieve) next(data []byte, at int) int {
	for ; at+3*stride+8 <= len(data); at += 4 * stride {
		d := data[at : at+3*stride+8]
		if s.has(d) || s.has(d[stride:]) || s.has(d[2*stride:]) || s.has(d[3*stride:]) {
			break
		}
	}
	for at+8 <= len(data) && !s.has(data[at:]) {
		at += stride
	}
	return at
}

func (s *sieve) has(data []byte) bool { return s.possible[hashOf(groupAt(data))] }

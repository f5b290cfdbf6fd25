package pystack

// Each function here decodes one generation of CPython's line tables. It returns how many lines
// past a code object's first lies the instruction at an offset, which is in bytes.

const instructionSize = 2

// linesInSteps is for 3.8 and 3.9. A pair of bytes says how far on the next line starts, and how far down it is.
func linesInSteps(table []byte, offset int) int {
	lines := 0
	start := 0
	for i := 0; i+1 < len(table); i += 2 {
		start += int(table[i])
		if start > offset {
			break
		}
		lines += int(int8(table[i+1]))
	}
	return lines
}

// linesInRanges is for 3.10. A pair of bytes gives the length of a range of instructions, and how far down its line is.
func linesInRanges(table []byte, offset int) int {
	const noLine = -128
	lines := 0
	end := 0
	for i := 0; i+1 < len(table) && end <= offset; i += 2 {
		end += int(table[i])
		if down := int(int8(table[i+1])); down != noLine {
			lines += down
		}
	}
	return lines
}

// linesInLocations is for 3.11 and later. Only an entry's first byte has its high bit set.
// That byte gives the entry's form and its number of instructions.
func linesInLocations(table []byte, offset int) int {
	lines := 0
	end := 0
	for i := 0; i < len(table) && end <= offset; i++ {
		first := table[i]
		if first&0x80 == 0 {
			continue
		}
		end += instructionSize * int(first&7+1)
		switch form := int(first >> 3 & 15); form {
		case 10, 11, 12:
			lines += form - 10
		case 13, 14:
			lines += signedNumber(table[i+1:])
		}
	}
	return lines
}

// signedNumber decodes six bits from each byte, the lowest first. The lowest bit of all is the sign.
func signedNumber(data []byte) int {
	const hasMore = 0x40
	number := 0
	for i, b := range data[:min(len(data), 6)] {
		number |= int(b&0x3f) << (6 * i)
		if b&hasMore == 0 {
			break
		}
	}
	if number&1 != 0 {
		return -(number >> 1)
	}
	return number >> 1
}

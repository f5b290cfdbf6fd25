package metrics

import "slices"

// A piece is a stretch of one of a metric's tracks, at its place in the whole series. Each of its points has a step.
type piece struct {
	stretch
	track *track
	// wanted has the steps that are asked for, and that no later attempt has undone.
	wanted Range
	// points holds those at the wanted steps, once they have been read.
	points *points
}

// isCut reports whether some of the piece's points are not wanted.
func (p piece) isCut() bool { return !p.wanted.has(p.First.Step) || !p.wanted.has(p.Last.Step) }

// isRecent reports whether the piece's points are at hand, and in no block.
func (p piece) isRecent() bool { return p.First.Index >= p.track.sealed() }

// take gives the piece its points, as they were logged.
func (p *piece) take(logged points) {
	if p.Order == counted {
		logged.Steps = make([]int64, len(logged.Values))
		for i := range logged.Steps {
			logged.Steps[i] = p.First.Step + int64(i)
		}
	}
	wanted := logged.within(p.wanted)
	p.points = &wanted
}

func (s *stretch) marks() [4]*point { return [4]*point{&s.First, &s.Last, &s.Low, &s.High} }

// piecesOf lays a metric's stretches end to end, with the result that settle would give for its points.
// That can be done only if it is plain: its steps rise within each attempt, or it has no steps at all.
func piecesOf(m metric) (pieces []piece, isPlain bool) {
	for _, s := range m {
		attempt := s.pieces()
		if len(attempt) == 0 {
			continue
		}
		first := attempt[0]
		if first.Order == tangled || len(pieces) > 0 && first.Order != pieces[0].Order {
			return nil, false
		}
		for i, next := range attempt[1:] {
			if !attempt[i].leadsTo(next.stretch) {
				return nil, false
			}
		}
		if first.Order == rising {
			pieces = piecesWithin(pieces, Range{From: allSteps.From, To: first.First.Step - 1})
		}
		pieces = append(pieces, attempt...)
	}

	if len(pieces) > 0 && pieces[0].Order == counted {
		before := 0
		for i := range pieces {
			for _, mark := range pieces[i].marks() {
				mark.Step = int64(before + mark.Index - pieces[i].First.Index)
			}
			before += pieces[i].count()
		}
	}
	return pieces, true
}

func (s *source) pieces() (pieces []piece) {
	for _, t := range s.tracks {
		for _, sealed := range t.Stretches {
			pieces = append(pieces, piece{stretch: sealed, track: t, wanted: allSteps})
		}
		if len(t.Recent.Values) > 0 {
			pieces = append(pieces, piece{stretch: stretchOf(t.Recent, t.sealed()), track: t, wanted: allSteps})
		}
	}
	return pieces
}

// piecesWithin narrows the pieces to a range, and drops those that lie outside it.
func piecesWithin(pieces []piece, r Range) []piece {
	for i, p := range pieces {
		pieces[i].wanted = Range{From: max(p.wanted.From, r.From), To: min(p.wanted.To, r.To)}
	}
	return slices.DeleteFunc(pieces, func(p piece) bool {
		return max(p.wanted.From, p.First.Step) > min(p.wanted.To, p.Last.Step)
	})
}

// sketch makes a plot of up to about limit points from pieces, of which some have only their stretches.
func sketch(pieces []piece, limit int) Plot {
	total := 0
	for _, p := range pieces {
		if p.points == nil {
			total += p.count()
		} else {
			total += len(p.points.Values)
		}
	}
	wanted := max(1, limit/2)
	width := max(1, total/wanted)

	// Each part joins the others that begin in the same share of the series.
	var list []stretch
	before := 0
	add := func(s stretch) {
		shift := before - s.First.Index
		for _, mark := range s.marks() {
			mark.Index += shift
		}
		last := len(list) - 1
		if last >= 0 && list[last].First.Index*wanted/total == before*wanted/total {
			list[last] = list[last].join(s)
		} else {
			list = append(list, s)
		}
		before += s.count()
	}
	for _, p := range pieces {
		if p.points == nil {
			add(p.stretch)
			continue
		}
		for _, s := range appendPoints(nil, *p.points, 0, width) {
			add(s)
		}
	}
	return plotOf(list)
}
